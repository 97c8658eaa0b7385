/* What every link for tasks is to its user: a stream of bytes each way, which never blocks. */
#pragma once

#include "base/alloc.h"

struct conduit;

struct conduit_kind {
    /* Both return how many bytes have moved. What is written to a peer that has left is dropped. */
    size_t (*read)(struct conduit *conduit, void *to, size_t most);
    size_t (*write)(struct conduit *conduit, const void *from, size_t size);
    /*
     * Before a sleep that is to end when it can do one of `wishes`, POLLIN and POLLOUT. Returns the
     * events to await on its descriptor, or CONDUIT_READY if it can already.
     */
    int (*doze)(struct conduit *conduit, int wishes);
    /* After each poll, with what that saw. */
    void (*wake)(struct conduit *conduit, int events);
    void (*close)(struct conduit *conduit);
};

enum {
    CONDUIT_READY = -1
};

enum conduit_state {
    CONDUIT_OPEN,
    CONDUIT_PEER_GONE, /* and all that it wrote has been read */
    CONDUIT_BROKEN     /* the peer may live */
};

struct conduit {
    const struct conduit_kind *kind;
    int fd; /* or -1 */
    enum conduit_state state;
    bool has_hung_up;  /* the peer has, though some of its bytes may be unread */
    bool awaits_reply; /* its user does, so a silent link is to be probed */
};

static inline size_t conduit_read(struct conduit *conduit, void *to, size_t most)
{
    return conduit->state == CONDUIT_OPEN ? conduit->kind->read(conduit, to, most) : 0;
}

static inline size_t conduit_write(struct conduit *conduit, const void *from, size_t size)
{
    return conduit->state == CONDUIT_OPEN ? conduit->kind->write(conduit, from, size) : size;
}

/* Also frees it. Takes NULL. */
static inline void conduit_close(struct conduit *conduit)
{
    if (conduit)
        conduit->kind->close(conduit);
}

/* Takes over a connected stream socket. */
struct conduit *conduit_of_socket(int fd);

/* What every link for tasks is to its user: a stream of bytes each way, which never blocks. */
#pragma once

#include "base/alloc.h"

struct task_stream;

struct task_stream_kind {
    /* Both return how many bytes have moved. What is written to a peer that has left is dropped. */
    size_t (*read)(struct task_stream *stream, void *to, size_t most);
    size_t (*write)(struct task_stream *stream, const void *from, size_t size);
    /*
     * Before a sleep that is to end when it can do one of `wishes`, POLLIN and POLLOUT. Returns the
     * events to await on its descriptor, or TASK_STREAM_READY if it can already.
     */
    int (*doze)(struct task_stream *stream, int wishes);
    /* After each poll, with what that saw. */
    void (*wake)(struct task_stream *stream, int events);
    void (*close)(struct task_stream *stream);
};

enum {
    TASK_STREAM_READY = -1
};

enum task_stream_state {
    TASK_STREAM_OPEN,
    TASK_STREAM_PEER_GONE, /* and all that it wrote has been read */
    TASK_STREAM_BROKEN     /* the peer may live */
};

struct task_stream {
    const struct task_stream_kind *kind;
    int fd; /* or -1 */
    enum task_stream_state state;
    bool has_hung_up;  /* the peer has, though some of its bytes may be unread */
    bool awaits_reply; /* its user does, so a silent link is to be probed */
};

static inline size_t task_stream_read(struct task_stream *stream, void *to, size_t most)
{
    return stream->state == TASK_STREAM_OPEN ? stream->kind->read(stream, to, most) : 0;
}

static inline size_t task_stream_write(struct task_stream *stream, const void *from, size_t size)
{
    return stream->state == TASK_STREAM_OPEN ? stream->kind->write(stream, from, size) : size;
}

/* Also frees it. Takes NULL. */
static inline void task_stream_close(struct task_stream *stream)
{
    if (stream)
        stream->kind->close(stream);
}

/* Takes over a connected stream socket. */
struct task_stream *task_stream_of_socket(int fd);

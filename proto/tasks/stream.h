/*
 * A task stream is a non-blocking stream of bytes in each direction, over any transport.
 *
 * This is the main header of proto/tasks, which carries small tasks between a client and a resident
 * executor (a job that stays running to serve them), without the broker's scheduler. A stream runs
 * over shared memory (ring.h), UDP with or without AF_XDP (udp_port.h), or a socket that leads into
 * a tunnel. framer.h divides a stream into tasks and results, and server.h is the executor's side.
 * This folder may use base, its subfolders and the other folders of proto.
 */
#pragma once

#include "base/alloc.h"

struct task_stream;

/* The functions that a transport implements. */
struct task_stream_kind {
    /* Both return how many bytes they moved. Bytes written to a peer that has left are dropped. */
    size_t (*read)(struct task_stream *stream, void *to, size_t most);
    size_t (*write)(struct task_stream *stream, const void *from, size_t size);
    /*
     * Called before a sleep that should end when the stream can do one of `wanted`, POLLIN and
     * POLLOUT. Returns the events to poll its descriptor for, or TASK_STREAM_READY if it can
     * already.
     */
    int (*before_sleep)(struct task_stream *stream, int wanted);
    /* Called after each poll, with the events that the poll returned. */
    void (*after_poll)(struct task_stream *stream, int events);
    void (*close)(struct task_stream *stream);
};

enum {
    TASK_STREAM_READY = -1
};

enum task_stream_state {
    TASK_STREAM_OPEN,
    TASK_STREAM_PEER_GONE, /* the peer has left, and all that it wrote has been read */
    TASK_STREAM_BROKEN     /* the transport failed; the peer may still be running */
};

struct task_stream {
    const struct task_stream_kind *kind;
    int fd; /* the descriptor to poll, or -1 */
    enum task_stream_state state;
    bool has_hung_up;  /* the peer has hung up, though some of its bytes may be unread */
    bool awaits_reply; /* the caller expects a reply, so a silent peer should be probed */
};

static inline size_t task_stream_read(struct task_stream *stream, void *to, size_t most)
{
    return stream->state == TASK_STREAM_OPEN ? stream->kind->read(stream, to, most) : 0;
}

static inline size_t task_stream_write(struct task_stream *stream, const void *from, size_t size)
{
    return stream->state == TASK_STREAM_OPEN ? stream->kind->write(stream, from, size) : size;
}

/* Closes and frees the stream, which may be NULL. */
static inline void task_stream_close(struct task_stream *stream)
{
    if (stream)
        stream->kind->close(stream);
}

/* Takes over a connected stream socket. */
struct task_stream *task_stream_of_socket(int fd);

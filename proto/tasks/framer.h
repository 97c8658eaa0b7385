/*
 * Frames over a task stream. A frame starts with 4 big-endian bytes, whose top 4 bits are its kind
 * and the rest the size of the body that follows. Tasks need no ids, since an executor answers each
 * client in order.
 */
#pragma once

#include "base/buffer.h"
#include "proto/tasks/stream.h"

enum {
    TASK_MOST_MIB = 64,
    TASK_MOST_BYTES = TASK_MOST_MIB * 1024 * 1024
};

enum frame_kind {
    /* From the client: */
    FRAME_TASK = 1,
    FRAME_WATCHED_TASK, /* it may have killed a replica, so run it alone, after a FRAME_BEGUN */
    /* From the executor: */
    FRAME_HELLO, /* the proof for the client's access token */
    FRAME_BEGUN, /* the watched task has started */
    FRAME_RESULT,
    FRAME_FAILURE, /* instead of a result: why there is none */
    FRAME_EXPIRED, /* the access token has expired */
    /* From an executor whose program answers each line with a line: */
    FRAME_COUNTED_LINE, /* a result from 0.1.0; clients refuse it, as it may be another task's */
    FRAME_LOADING       /* the program has not read its first task yet */
};

struct frame {
    enum frame_kind kind;
    const char *body; /* valid until the next framer_fill */
    size_t size;
};

struct framer {
    struct task_stream *stream;
    struct buffer in, out;
    size_t in_at, out_at;
};

void framer_put(struct framer *framer, enum frame_kind kind, const void *body, size_t size);
/* Writes what it can of the queued frames. Returns whether any byte moved. */
bool framer_flush(struct framer *framer);
/*
 * Reads from the stream, unless a whole frame is already waiting. Returns whether any byte moved. A
 * frame larger than TASK_MOST_BYTES breaks the stream.
 */
bool framer_fill(struct framer *framer);
/* Gives the next frame without consuming it. Returns false until all of it has arrived. */
bool framer_peek(const struct framer *framer, struct frame *frame);
/* Consumes the frame that framer_peek gave. */
void framer_skip(struct framer *framer, const struct frame *frame);
/* Closes the stream and frees the buffers. It is safe to repeat. */
void framer_free(struct framer *framer);

static inline bool framer_has_backlog(const struct framer *framer)
{
    return framer->out_at < framer->out.len;
}

/*
 * Frames over a conduit: 4 bytes, big-endian, of which the top 4 bits are the kind and the rest the
 * size; then the body. Tasks have no numbers, since an executor answers each client in order.
 */
#pragma once

#include "base/buffer.h"
#include "proto/tasks/stream.h"

enum {
    TASK_MOST_MIB = 64,
    TASK_MOST_BYTES = TASK_MOST_MIB * 1024 * 1024
};

enum frame_kind {
    FRAME_TASK = 1,
    FRAME_WATCHED_TASK, /* a replica died with it, so it is to run alone, after a FRAME_BEGUN */
    /* From the executor: */
    FRAME_HELLO, /* its grant's proof */
    FRAME_BEGUN,
    FRAME_RESULT,
    FRAME_FAILURE, /* instead of a result: why there is none */
    FRAME_EXPIRED, /* the grant has run out */
    /* For a program that answers a line with a line: */
    FRAME_LINE,    /* a result matched by counting; only 0.1.0's replicas send it */
    FRAME_LOADING, /* it has not read the first task yet */
    FRAME_MISCOUNT /* from those too: a line too many, so results may be on the wrong tasks */
};

struct frame {
    enum frame_kind kind;
    const char *body; /* until the next framer_fill */
    size_t size;
};

struct framer {
    struct task_stream *stream;
    struct buffer in, out;
    size_t in_at, out_at;
};

void framer_put(struct framer *framer, enum frame_kind kind, const void *body, size_t size);
/* These two return whether any byte has moved. */
bool framer_flush(struct framer *framer);
/* Reads nothing while a whole frame waits. A frame over the limit breaks the conduit. */
bool framer_fill(struct framer *framer);
/* False until the next frame is whole. */
bool framer_peek(const struct framer *framer, struct frame *frame);
/* Passes on from the frame that framer_peek gave. */
void framer_skip(struct framer *framer, const struct frame *frame);
/* Closes the conduit. Harmless to repeat. */
void framer_free(struct framer *framer);

static inline bool framer_has_backlog(const struct framer *framer)
{
    return framer->out_at < framer->out.len;
}

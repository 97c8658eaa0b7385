/*
 * A conduit in shared memory: a lane each way, and a socket whose only uses are to wake a sleeper
 * and to show that the peer has left.
 *
 * The peer can write anywhere in that memory at any time. So each side keeps its own counts to
 * itself, checks the peer's whenever it loads them, and copies bytes out before anything reads
 * them.
 */
#pragma once

#include <stdatomic.h>

#include "base/error.h"
#include "proto/tasks/stream.h"

enum {
    RING_LANE_BYTES = 512 * 1024,
    /* Processors fetch cache lines in pairs. */
    RING_SPACING = 128
};

enum ring_side {
    RING_CLIENT,
    RING_EXECUTOR
};

/* What one side writes. */
struct ring_half {
    _Alignas(RING_SPACING) _Atomic uint64_t written; /* into its own lane, ever */
    _Alignas(RING_SPACING) _Atomic uint64_t read;    /* from the other's */
    _Alignas(RING_SPACING) _Atomic uint32_t wishes;  /* while it sleeps; the waker clears them */
    _Alignas(RING_SPACING) uint8_t lane[RING_LANE_BYTES];
};

struct ring_memory {
    struct ring_half halves[2];
};

/* A descriptor for new memory that cannot shrink, or -1. */
int ring_memory_make(struct error *error);
/* NULL unless it is such memory. */
struct ring_memory *ring_memory_map(int fd);
/* Takes over the socket, and the mapping if `owns_memory`. */
struct task_stream *ring_open(struct ring_memory *memory, bool owns_memory, enum ring_side side,
                              int socket);

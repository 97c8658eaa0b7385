/*
 * A task stream in shared memory, with a circular buffer for each direction. A socket beside it
 * serves only to wake a sleeping peer and to show when the peer has left.
 *
 * The peer can write anywhere in that memory at any time. Each side therefore keeps a private copy
 * of its own counts, checks the peer's counts whenever it loads them, and copies bytes out before
 * anything parses them.
 */
#pragma once

#include <stdatomic.h>

#include "base/error.h"
#include "proto/tasks/stream.h"

enum {
    RING_BUFFER_BYTES = 512 * 1024,
    /* Keeps the counts from false sharing. Processors fetch cache lines in pairs. */
    RING_SPACING = 128
};

enum ring_side {
    RING_CLIENT,
    RING_EXECUTOR
};

/* The half of the memory that one side writes. */
struct ring_half {
    _Alignas(RING_SPACING) _Atomic uint64_t written; /* total bytes into its own buffer */
    _Alignas(RING_SPACING) _Atomic uint64_t read;    /* total bytes from the peer's buffer */
    _Alignas(RING_SPACING) _Atomic uint32_t wanted;  /* what it sleeps for; the peer clears it */
    _Alignas(RING_SPACING) uint8_t buffer[RING_BUFFER_BYTES];
};

struct ring_memory {
    struct ring_half halves[2];
};

/* Returns a descriptor for new shared memory that is sealed against resizing, or -1. */
int ring_memory_make(struct error *error);
/* Maps that memory. Returns NULL unless it has the right size, kind and seals. */
struct ring_memory *ring_memory_map(int fd);
/* Takes over the socket, and the mapping if `owns_memory`. */
struct task_stream *ring_open(struct ring_memory *memory, bool owns_memory, enum ring_side side,
                              int socket);

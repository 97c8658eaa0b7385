/*
 * Gives each rank of a step a copy of srun's standard input. What a slower rank has yet to read
 * waits in a temporary file, so a rank that never reads does not hold up the others.
 */
#pragma once

#include <poll.h>

#include "base/alloc.h"
#include "base/error.h"

struct rank_pipe {
    int fd; /* of the pipe to the rank; -1 once it is closed */
    uint32_t rank;
    off_t offset;
};

/* A zeroed one has no feeds. */
struct rank_input {
    VEC(struct rank_pipe) pipes;
    int file;         /* standard input itself if that is a file, and otherwise the temporary one */
    off_t start, end; /* the part of it that a rank may still need */
    bool has_ended, has_warned;
};

/* Returns the descriptor from which this rank reads its copy, or -1. */
int rank_input_add(struct rank_input *input, uint32_t rank, struct error *error);
/* Fills in an item for each feed and one more, and may bring `until_us` forward. */
void rank_input_poll_items(struct rank_input *input, struct pollfd *items, int64_t *until_us);
/* After a failure the ranks must be killed, since they will never get the end of their input. */
bool rank_input_pump(struct rank_input *input, const struct pollfd *items, struct error *error);
void rank_input_close(struct rank_input *input);

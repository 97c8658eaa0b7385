/*
 * Gives each rank of a step a copy of srun's standard input. What a slower rank has yet to read
 * waits in a temporary file, so a rank that never reads does not hold up the others.
 */
#pragma once

#include <poll.h>

#include "base/alloc.h"
#include "base/error.h"

struct rank_pipe {
    int fd; /* the pipe to the rank, or -1 once it is closed */
    uint32_t rank;
    off_t offset; /* how far in `file` the rank's copy has been written */
};

/* A zeroed struct is ready for use. */
struct rank_input {
    VEC(struct rank_pipe) pipes;
    int file;         /* standard input itself if that is a file, and otherwise the temporary one */
    off_t start, end; /* the part of the file that a rank may still need */
    bool has_ended, has_warned;
};

/* Returns the descriptor from which this rank reads its copy, or -1. */
int rank_input_add(struct rank_input *input, uint32_t rank, struct error *error);
/* Fills in one item for each pipe and one more, and may make `until_us` earlier. */
void rank_input_poll_items(struct rank_input *input, struct pollfd *items, int64_t *until_us);
/*
 * Moves data after a poll of those items. After a failure the ranks must be killed, since they will
 * never get the end of their input.
 */
bool rank_input_pump(struct rank_input *input, const struct pollfd *items, struct error *error);
void rank_input_close(struct rank_input *input);

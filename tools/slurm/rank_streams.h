/*
 * Connects the standard streams of a step's ranks to srun's own, or to files. With --label, their
 * output passes through srun, which starts each line with its rank.
 */
#pragma once

#include "tools/slurm/rank_input.h"
#include "tools/slurm/step.h"

/* Labels the lines of one output stream of one rank. */
struct labeller {
    int from, to; /* `from` is -1 once the stream has ended */
    uint32_t rank;
    struct buffer line;
};

struct step_file {
    const char *path;
    int fd;
};

struct rank_streams {
    const struct step *step;
    VEC(struct step_file) files;
    VEC(struct labeller) labellers;
    struct rank_input input;
    bool has_lost_output;
};

/* Opens a rank's three standard streams. They close on exec, and the caller must close them. */
bool rank_streams_open(struct rank_streams *streams, uint32_t rank, int fds[3],
                       struct error *error);
/* Labels and writes the output that is waiting. Returns whether there may be more at once. */
bool rank_streams_pump(struct rank_streams *streams, struct labeller *labeller);
/* Writes the remaining output, without waiting for processes that the ranks left behind. */
void rank_streams_close(struct rank_streams *streams);

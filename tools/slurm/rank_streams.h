/* Where a step's ranks read and write: srun's own streams or files, and with --label through it. */
#pragma once

#include "tools/slurm/rank_input.h"
#include "tools/slurm/step.h"

/* One stream of one rank, whose lines get the rank's number. */
struct labeller {
    int from, to; /* `from` is -1 once it has ended */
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

/* Gives the rank's three descriptors, which close on exec and are the caller's to close. */
bool rank_streams_open(struct rank_streams *streams, uint32_t rank, int fds[3],
                       struct error *error);
/* Passes on what is waiting. Returns whether there may be more at once. */
bool rank_streams_pump(struct rank_streams *streams, struct labeller *labeller);
/* Passes on the rest, without waiting for processes that the ranks have left behind. */
void rank_streams_close(struct rank_streams *streams);

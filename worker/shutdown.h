/*
 * A worker on borrowed time, as inside a batch system's job. No later worker will collect its
 * jobs, so before it goes it stops them and reports their ends. A zeroed departure is none.
 */
#pragma once

#include "base/error.h"

struct worker;

/* Enough for a job's 10 s between SIGTERM and SIGKILL, and within Slurm's usual 30. */
enum {
    SHUTDOWN_LEAD_S = 30,
    SHUTDOWN_PATIENCE_S = 25
};

struct shutdown_plan {
    bool is_planned;
    int64_t drain_us, stop_us; /* steady times, or NEVER_US */
    int64_t closed_us;         /* since when it takes no jobs; 0 before */
    int64_t exit_us;           /* once the jobs are told to stop; 0 before */
};

/* `within_s` is 0 if only a signal ends the stay. */
struct shutdown_plan shutdown_schedule(uint32_t within_s, uint32_t drain_s);
/* Does what is due, which after a stop signal is everything. Returns when to call it again. */
int64_t shutdown_step(struct worker *worker, bool signalled);
bool shutdown_is_over(const struct worker *worker);

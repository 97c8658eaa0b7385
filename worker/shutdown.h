/*
 * The planned shutdown of a worker that has its machine for a limited time (--leave-within), as
 * inside a job of another batch system. No later worker will adopt its jobs, so it first stops
 * taking jobs, then stops those that run, and exits once it has reported how they ended.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct worker;

/* Both allow for a job's 10 s between SIGTERM and SIGKILL, and fit in Slurm's usual 30 s. */
enum {
    SHUTDOWN_LEAD_S = 30,   /* The jobs are stopped this long before the worker's time is over. */
    SHUTDOWN_TIMEOUT_S = 25 /* The worker exits at most this long after it has stopped them. */
};

/* A zeroed plan means that no shutdown is planned. All times are by the steady clock. */
struct shutdown_plan {
    bool is_planned;
    int64_t drain_us, stop_us; /* when to stop taking jobs, and to stop the jobs; or NEVER_US */
    int64_t drained_us;        /* when it stopped taking jobs; 0 until then */
    int64_t exit_us;           /* when to exit at the latest; 0 until the jobs are told to stop */
};

/* With a `within_s` of 0, only a signal starts the shutdown. */
struct shutdown_plan shutdown_schedule(uint32_t within_s, uint32_t drain_s);
/* Takes the steps that are due, or all of them after a signal. Returns when to call it again. */
int64_t shutdown_step(struct shutdown_plan *plan, struct worker *worker, bool signalled);
bool shutdown_is_over(const struct shutdown_plan *plan, const struct worker *worker);

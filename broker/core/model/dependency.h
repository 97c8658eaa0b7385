/*
 * The state of jobs' dependencies, which jobs/dependencies.c keeps up to date.
 *
 * A dependency set keeps one or more jobs of a submission waiting, and has one dependency for each
 * of their prerequisites. A dependency takes its state from a tracker, and may add a delay.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/tree.h"

enum dependency_state {
    DEPENDENCY_STATE_OPEN, /* it may yet be met */
    DEPENDENCY_STATE_MET,
    DEPENDENCY_STATE_BLOCKED, /* it waits for a job that can never start, until someone cancels that
                               */
    DEPENDENCY_STATE_NEVER
};

struct dependency {
    struct dependency_set *dependency_set;
    struct tracker *tracker;
    uint32_t delay_s;
    enum dependency_state verdict;
    int64_t not_before_us; /* while only its delay is left; else 0 */
    uint64_t number;
    struct tree_node in_timed;
    struct dependency *prev, *next; /* among its tracker's */
};

struct dependency_set {
    struct job *jobs;
    uint32_t job_count, holders;
    bool any_will_do, cancels_if_never, cancels_if_blocked;
    enum dependency_state verdict;
    uint64_t cause_id;                           /* as a tracker's */
    uint32_t counts[DEPENDENCY_STATE_NEVER + 1]; /* of its watches, by verdict */
    struct dependency_set *prev, *next;          /* among those that are to be judged */
    size_t watch_count;
    struct dependency watches[];
};

static inline bool dependency_state_blocks(enum dependency_state verdict)
{
    return verdict == DEPENDENCY_STATE_BLOCKED || verdict == DEPENDENCY_STATE_NEVER;
}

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
    DEPENDENCY_STATE_BLOCKED, /* it awaits a job that cannot start, until that is cancelled */
    DEPENDENCY_STATE_NEVER
};

struct dependency {
    struct dependency_set *dependency_set;
    struct tracker *tracker;
    uint32_t delay_s;
    enum dependency_state state;
    int64_t not_before_us; /* when its delay ends, if only that is left; else 0 */
    uint64_t number;       /* breaks ties in the order of creation */
    struct tree_node in_delayed;
    struct dependency *prev, *next; /* among those that share its tracker */
};

struct dependency_set {
    struct job *jobs; /* a range of one submission's jobs */
    uint32_t job_count;
    uint32_t references; /* how many of them still point to this set */
    bool any_will_do;    /* one dependency suffices, where otherwise all must be met */
    bool cancels_if_never, cancels_if_blocked; /* whether its jobs are cancelled in these states */
    enum dependency_state state;
    uint64_t cause_id;                           /* if it blocks, the job whose end is the cause */
    uint32_t counts[DEPENDENCY_STATE_NEVER + 1]; /* its dependencies in each state */
    struct dependency_set *prev, *next;          /* in core->changed_dependency_sets */
    size_t dependency_count;
    struct dependency dependencies[];
};

static inline bool dependency_state_blocks(enum dependency_state state)
{
    return state == DEPENDENCY_STATE_BLOCKED || state == DEPENDENCY_STATE_NEVER;
}

/*
 * Dependencies. Each prerequisite watches one job at a time: the first of its range that has not
 * yet done what it asks. So a job's start or end costs only as much as there are gates waiting for
 * it.
 */
#pragma once

#include "broker/core/core.h"

enum verdict {
    VERDICT_OPEN, /* it may yet be met */
    VERDICT_MET,
    VERDICT_NEVER
};

struct watch {
    struct gate *gate;
    DependencyKind kind;
    uint64_t job_id,
        end_id; /* the one that it watches, or that spoiled it; and one past the last */
    uint32_t delay_s;
    int64_t not_before_us;
    bool saw_failure;
    enum verdict verdict;
    uint64_t number;
    struct tree_node in_core; /* among the watches of jobs, or of the time */
    bool is_timed;
};

struct gate {
    struct job *jobs;
    uint32_t job_count, holders;
    bool any_will_do;
    enum verdict verdict;
    size_t watch_count;
    struct watch watches[];
};

/* The job has started or ended. */
void gates_note(struct core *core, uint64_t job_id);
/* It has ended without completing, which may spoil a wait for the whole of its array. */
void gates_note_failure(struct core *core, const struct job *job);
/* Lets through the jobs whose gates have opened. */
void gates_review(struct core *core, int64_t now_us);
int64_t gates_next_us(const struct core *core);
void gates_let_go(struct core *core, struct job *job);

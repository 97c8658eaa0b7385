/*
 * A tracker follows a range of jobs for one kind of dependency. All dependencies of that kind on
 * that range share it, so the range is gone through once, however many jobs wait for it. A tracker
 * awaits one job at a time: the first that has not yet done what the dependency asks.
 */
#pragma once

#include "broker/core/model/state.h"

struct tracker {
    DependencyKind kind;
    uint64_t first_id, end_id; /* the range, which ends before `end_id` */
    bool needs_start_times;    /* its dependencies have delays, which count from `last_start_us` */
    const struct job *singleton; /* the waiting job, if the kind is singleton */
    uint64_t job_id;             /* the job that it awaits, or that has made it fail */
    uint64_t cause_id;           /* if its state blocks, the job whose end is the cause */
    int64_t last_start_us;
    bool saw_failure;
    enum dependency_state state;
    struct dependency *dependencies; /* the dependencies that share it */
    uint64_t number;                 /* breaks ties in the order of creation */
    struct tree_node by_range, by_job;
    struct tracker *prev, *next; /* in core->unused_trackers */
};

/* Finds or makes the tracker for a prerequisite of the jobs from `waiting` on. */
struct tracker *tracker_for(struct core *core, const Prerequisite *prerequisite,
                            const struct job *waiting, int64_t now_us);
/* Call this when the last dependency that uses the tracker has gone. */
void tracker_release(struct core *core, struct tracker *tracker);
/* Frees the unused trackers, except for the latest `kept`. */
void trackers_trim(struct core *core, size_t kept);

/* Notes that the jobs in this range have changed, so that trackers_review looks at them. */
void trackers_note(struct core *core, uint64_t first_id, uint64_t end_id);
/* Notes that a job has ended without completing, which fails an afterok on its whole array. */
void trackers_note_failure(struct core *core, const struct job *job);
/* Advances the trackers of the noted jobs, and calls `changed` for each whose state changes. */
void trackers_review(struct core *core, int64_t now_us,
                     void (*changed)(struct core *core, struct tracker *tracker, int64_t now_us));

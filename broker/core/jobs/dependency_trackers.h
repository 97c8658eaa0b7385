/*
 * A tracker follows a range of jobs for one kind of dependency. All the jobs that depend on that
 * range in that way share it, so the range is gone through once, however many of them there are.
 * It looks at one job at a time: the first one that has not yet done what the dependency asks.
 */
#pragma once

#include "broker/core/model/state.h"

struct tracker {
    DependencyKind kind;
    uint64_t first_id, end_id; /* the latter is one past the last */
    bool needs_start_times;
    const struct job *singleton; /* the one that waits, for that kind */
    uint64_t job_id;             /* the one that it looks at, or that has spoiled it */
    uint64_t cause_id;           /* if it is blocked or never met: the job whose end is to blame */
    int64_t last_start_us;
    bool saw_failure;
    enum dependency_state verdict;
    struct dependency *watches; /* those that share it */
    uint64_t number;
    struct tree_node by_range, by_job;
    struct tracker *prev, *next; /* among the unused */
};

/* Finds or makes the tracker for a prerequisite of the jobs from `waiting` on. */
struct tracker *tracker_for(struct core *core, const Prerequisite *prerequisite,
                            const struct job *waiting, int64_t now_us);
/* Call it when its last watch has gone. */
void tracker_release(struct core *core, struct tracker *tracker);
/* Frees the unused ones, except for the latest `kept`. */
void trackers_trim(struct core *core, size_t kept);

/* Something has happened to these jobs that their trackers must look at. */
void trackers_note(struct core *core, uint64_t first_id, uint64_t end_id);
/* It has ended without completing, which may spoil a wait for the whole of its array. */
void trackers_note_failure(struct core *core, const struct job *job);
/* Advances those that were noted, and calls `changed` for each whose verdict changes. */
void trackers_review(struct core *core, int64_t now_us,
                     void (*changed)(struct core *core, struct tracker *tracker, int64_t now_us));

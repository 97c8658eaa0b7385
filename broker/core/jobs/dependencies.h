/*
 * Dependencies. A gate keeps one or more jobs of a submission waiting, and has a watch for each of
 * their prerequisites. A watch takes its verdict from a tracker (trackers.h), and adds a delay.
 */
#pragma once

#include "broker/core/jobs/dependency_trackers.h"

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

/* Whether its dependencies keep it from starting for as long as nobody cancels a job. */
bool job_is_blocked(const struct job *job);
/* For such a job: "its dependency can never be met, since job 4 ended as FAILED", or the like. */
const char *dependency_sets_cause(const struct core *core, struct arena *arena,
                                  const struct job *job);

/* Lets through the jobs whose gates have opened, and cancels those that asked for it otherwise. */
void dependency_sets_review(struct core *core, int64_t now_us);
int64_t dependency_sets_next_us(const struct core *core);
void dependency_set_detach(struct core *core, struct job *job);

void dependency_sets_add(struct core *core, uint64_t first_id, const Prerequisites *prerequisites,
                         int64_t now_us);

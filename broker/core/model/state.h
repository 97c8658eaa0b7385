#pragma once

#include "base/error.h"
#include "broker/core/model/effects.h"
#include "broker/core/model/job.h"
#include "broker/core/model/run.h"
#include "proto/wire.pb-c.h"

struct queue {
    const struct rules *rules;
    struct catalog catalog;
    struct core *core;    /* for what it has learned of run times */
    int64_t virtual_time; /* the greatest key that has started */
    int64_t valued_us;    /* when usage was last compared */
    int64_t last_start_us;
    struct tree users;      /* by id */
    struct user *last_user; /* that was looked up */
    struct tree kinds;      /* by their first lane's turn */
    struct tree patience;   /* users not yet overdue, by how long their first job has been first */
    VEC(struct user *) stale, unsaved;
    VEC(struct request_class *) skipped_kinds;
    VEC(struct subqueue *) skipped_subqueues;
    uint64_t waiting, running;
};

struct reservation {
    struct arena arena;
    Reservation *terms;
};

/* The money of an account. */
struct billing_account {
    char name[FULL_NAME_MAX_BYTES + 1];
    int64_t balance;
    struct run *runs; /* the running jobs that it pays for */
    int64_t accrued,
        accrued_at_us; /* what they had cost at that time, to save adding it up again */
    struct tree_node in_core;
};

/* A waiting job for which others are being stopped. */
struct preemptor {
    uint64_t job_id;
    uint32_t node_id;
    struct amount need;
};

/* A waiting job that fits, and waits for a faster GPU. */
struct faster_gpu_wait {
    uint64_t job_id;
    int64_t until_us;
    uint32_t node_id;
    uint64_t pass; /* in which it last did */
};

struct core {
    const struct rules *rules;
    struct catalog catalog;
    struct tree accounts; /* by name */
    VEC(struct reservation) reservations;
    VEC(struct preemptor) preemptors;
    VEC(struct faster_gpu_wait) waits;
    VEC(struct plan *) plans;
    uint64_t plans_made, passes;
    int64_t plans_paid_us;       /* until when the work of planning so far counts */
    struct run_times *run_times; /* by user and name */
    uint64_t preemptible_runs;
    struct tree trackers, trackers_by_job; /* see trackers.h */
    struct tracker *unused_trackers;
    size_t unused_tracker_count;
    struct tree timed_watches; /* see gates.h */
    struct dependency_set *dependency_sets_to_judge;
    uint64_t trackers_made, watches_made;
    struct tree name_index;      /* see namesakes.h */
    VEC(uint64_t) noted_jobs;    /* that their trackers must look at */
    VEC(uint64_t) throttles_due; /* submissions */
    struct cluster cluster;
    struct request_table requests;
    struct queue queue;
    struct tree submissions;      /* by id */
    struct tree deadlines;        /* submissions, by expiry_us */
    struct tree leases;           /* silent nodes, by lease_due_us */
    uint64_t epoch, first_job_id; /* see core_restore_epoch */
    bool holds_restored;          /* the jobs before first_job_id start only once released */
    uint64_t restored_waiting;    /* such jobs that are not running, and have not been released */
    uint32_t unreconciled_nodes;
    uint64_t unfinished;
    VEC(struct effect) effects;
    struct arena effects_arena;
    VEC(struct submission *) finished;
    int64_t last_stamp_us, next_pass_us;
    int64_t loans_due_us;           /* when one next opens or closes */
    int64_t startup_grace_until_us; /* see core_await_nodes */
    bool changed;                   /* since the last pass */
};

/* Returns the time, moved on if need be so that no two events share one and none goes back. */
static inline int64_t next_stamp_us(struct core *core, int64_t now_us)
{
    return core->last_stamp_us = MAX(now_us, core->last_stamp_us + 1);
}

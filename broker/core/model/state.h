/*
 * The core's state. This folder defines nodes, jobs, runs, requests and rules, and keeps their
 * indexes and counts true; it decides nothing about which job starts. struct core is private to the
 * core, so the rest of the broker goes through core.h and query.h.
 *
 * This folder may use base, base/parse, proto/model and core/search.
 */
#pragma once

#include "broker/core/model/effects.h"
#include "broker/core/model/job.h"
#include "broker/core/model/run.h"
#include "proto/wire.pb-c.h"

/* The state of the queue. Its functions, and the terms used here, are in queue/queue.h. */
struct queue {
    const struct rules *rules;
    struct catalog catalog;
    struct core *core;      /* the policies read its learned run times */
    int64_t virtual_time;   /* the greatest key of any job that has started */
    int64_t valued_us;      /* the time at which all users' usage is compared */
    int64_t last_start_us;  /* the latest start of any user's job */
    struct tree users;      /* by id */
    struct user *last_user; /* caches the last lookup */
    struct tree classes;    /* those not skipped, by the sort key of their first job */
    struct tree patience;   /* users who are not overdue, by when their first job became first */
    VEC(struct user *) stale, unsaved; /* the users who have these flags set */
    VEC(struct request_class *) skipped_classes;
    VEC(struct subqueue *) skipped_subqueues;
    VEC(struct user *) deferred_users; /* those with a subqueue that queue_defer has moved */
    uint64_t waiting, running;         /* the numbers of jobs in PHASE_WAITING and PHASE_RUNNING */

    /* See rekey.c. */
    const struct policy *keys_policy; /* the one that gave the jobs their keys */
    uint64_t rekey_from;   /* the first job whose key may come from old QoS levels, or 0 for none */
    bool must_rekey_again; /* the levels have changed again since the jobs before it were done */
};

/* An operator's reservation of nodes or GPUs. */
struct reservation {
    struct arena arena; /* owns `terms` */
    Reservation *terms;
    const struct site *site; /* that of its nodes, whose rules define its groups; or NULL */
};

struct billing_account {
    const struct site *site; /* where its money is good */
    char name[FULL_NAME_MAX_BYTES + 1];
    int64_t balance;
    struct run *runs; /* the running jobs that it pays for */
    /* A cache: at `accrued_at_us`, those jobs had cost `accrued`. */
    int64_t accrued, accrued_at_us;
    struct tree_node in_core;
};

/* A waiting job for which others are being stopped. */
struct preemptor {
    uint64_t job_id;
    uint32_t node_id;
    struct amount need;
    const struct site *origin; /* its user's site, which is also the node's */
};

/* A job that could start now, but waits for a faster GPU that is about to be free. */
struct faster_gpu_wait {
    uint64_t job_id;
    int64_t until_us;
    uint32_t node_id;
    uint64_t pass; /* the last pass in which the job chose to wait */
};

struct core {
    const struct rules *rules; /* the grid's; each site has its own */
    struct catalog catalog;
    struct cluster cluster;
    struct request_table requests;
    struct queue queue;
    struct tree accounts; /* by name */
    VEC(struct reservation) reservations;
    struct run_times *run_times; /* a hash table, by user and job name */

    /* Jobs */
    struct tree submissions; /* those with unfinished jobs, by id */
    uint64_t unfinished, preemptible_runs;
    struct tree name_index;      /* see jobs/name_index.h */
    struct tree deadlines;       /* submissions, by expiry_us */
    struct tree leases;          /* unreachable nodes, by lease_due_us */
    VEC(uint64_t) throttles_due; /* the ids of the arrays whose throttles must be applied again */

    /* Dependencies; see dependency.h and jobs/dependency_trackers.h. */
    struct tree trackers, trackers_by_job;
    struct tracker *unused_trackers; /* kept for reuse, oldest first */
    size_t unused_tracker_count;
    struct tree delayed_dependencies; /* those that wait only for their delay, by not_before_us */
    struct dependency_set *changed_dependency_sets; /* those whose state may have changed */
    uint64_t trackers_made, dependencies_made;
    VEC(uint64_t) noted_jobs; /* the ids of jobs that have changed, and that a tracker awaits */

    /* Scheduling */
    bool changed; /* something has happened since the last pass that could let a job start */
    uint64_t passes;
    int64_t next_pass_us;           /* when a pass is due even if nothing changes */
    int64_t loans_due_us;           /* when a loan next opens or closes */
    int64_t startup_grace_until_us; /* see core_await_nodes */
    VEC(struct preemptor) preemptors;
    VEC(struct faster_gpu_wait) waits;
    VEC(struct plan *) plans;
    uint64_t plans_made;
    int64_t planning_spent_until_us; /* the time budget for planning is used up until then */

    /* After a restore from a backup; see core_restore_epoch. */
    uint64_t epoch, first_job_id;
    bool holds_restored;       /* the jobs before first_job_id start only once they are released */
    uint64_t restored_waiting; /* how many of those are neither running nor released */
    uint32_t unreconciled_nodes;

    /* What core_clear_effects frees */
    VEC(struct effect) effects;
    struct arena effects_arena;
    VEC(struct submission *) finished; /* submissions whose last job has just ended */

    int64_t last_stamp_us;
};

/* Returns the time, moved on if need be so that no two events share one and none goes back. */
static inline int64_t next_stamp_us(struct core *core, int64_t now_us)
{
    return core->last_stamp_us = MAX(now_us, core->last_stamp_us + 1);
}

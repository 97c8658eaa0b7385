/*
 * Unfinished jobs and their users. A million jobs may wait, so struct job has only what scheduling
 * needs, and the rest of a job stays in the store.
 */
#pragma once

#include "broker/core/model/dependency.h"
#include "broker/core/model/request.h"
#include "broker/core/model/run.h"
#include "proto/model/names.h"

/* A finer form of JobState. Users see every phase from held to waiting as PENDING. */
enum phase {
    PHASE_ABSENT, /* it has ended, or is still being added */
    PHASE_HELD,
    PHASE_DEPENDENT,    /* it waits for its dependencies */
    PHASE_THROTTLED,    /* as many tasks of its array as may run at once are ahead of it */
    PHASE_UNRECONCILED, /* it comes from a backup, and is not released or may have run since */
    PHASE_WAITING,      /* it is in the queue, and may start */
    PHASE_RUNNING
};

struct job {
    uint64_t id;
    struct submission *submission;
    struct resource_request *request;
    struct subqueue *subqueue; /* set in PHASE_WAITING */
    struct run *run; /* set in PHASE_RUNNING, once the pass that admitted the job has placed it */
    struct dependency_set *dependency_set; /* NULL once its dependencies are met */
    struct tree_node in_user, in_subqueue;
    int64_t key;            /* what the policy's `key` function gave, if `has_key` is set */
    int64_t deadline_us;    /* 0 if it has none */
    int32_t priority, nice; /* an operator sets the first, and its user the second */
    uint32_t name_hash;     /* 0 if it has no name */
    uint32_t serial;        /* how often it has been dispatched; see AttemptId */
    uint8_t attempts;       /* how many of those dispatches were not handed back */
    uint8_t max_attempts;   /* 0 if the broker knows it only from a node, and cannot dispatch it */
    enum phase phase : 8;
    unsigned final_state : 7; /* a JobState, once it has ended */
    bool has_key : 1;
    bool is_done_waiting : 1; /* it has waited for a faster GPU, and may not do so again */
    bool is_replica : 1;
    bool is_restored : 1;   /* it comes from a backup, and has not been released since */
    bool is_substitute : 1; /* it started in place of another task of its batch */
};

/* A single job, an array or a batch. Its jobs have consecutive ids, starting with its own. */
struct submission {
    uint64_t id;
    struct user *user;
    int64_t submitted_us;
    uint64_t directory; /* a hash */
    uint32_t job_count, unfinished;
    uint32_t throttle;      /* the limit on `admitted`, or 0 for none */
    uint32_t admitted;      /* how many of its jobs are in PHASE_WAITING or PHASE_RUNNING */
    uint32_t first_failure; /* 1 + the index of the first job to end without completing, or 0 */
    /* These are bit fields, since 8 more bytes would put a single job in malloc's next size. */
    uint32_t first_throttled : 30; /* no job before this index is throttled */
    bool throttle_is_due : 1;      /* if it has a throttle, it is in core->throttles_due */
    bool has_manifest : 1;         /* files were sent with it */
    int64_t expiry_us;             /* none of its jobs misses its deadline before this time */
    struct tree_node in_core, in_deadlines;
    struct job jobs[];
};

/* What one user runs in one QoS of one site: jobs, and their whole GPUs. */
struct qos_usage {
    uint32_t running, gpus;
};

struct qos_count {
    struct site_qos where;
    struct qos_usage usage;
};

/* Numbers of jobs, by the outlines of their requests; see request_outline. */
struct outline_count {
    struct resource_request *outline;
    uint32_t jobs;
};

typedef VEC(struct outline_count) outline_counts;

/* What one site's rules say of one user; see membership.h. */
struct membership {
    const struct site *site;
    uint64_t rules_version;
    user_groups groups;  /* the user's, each with no other member */
    uint32_t closed_qos; /* a bit for each QoS that is only for others, by its index */
};

/* A submission whose jobs are the replicas of a service. */
struct service {
    uint64_t id;
    uint32_t replicas, name_hash;
};

struct user {
    uint32_t id;
    char name[FULL_NAME_MAX_BYTES + 1];
    const struct site *site;               /* NULL until core_set_user_site */
    bool is_local;                         /* the broker admitted them by their Unix account */
    uint32_t share;                        /* in hundredths */
    VEC(struct qos_count) qos_counts;      /* one for each QoS in which they run a job */
    VEC(struct membership) memberships;    /* a cache */
    outline_counts pending;                /* their unfinished jobs that are not running */
    uint64_t unfinished, blocked;          /* numbers of jobs; see job_is_blocked */
    bool has_names_indexed;                /* see jobs/name_index.h */
    VEC(struct node_exclusion) exclusions; /* nodes that are passed over for their jobs */
    VEC(struct service) services; /* oldest first, and including the last few that have ended */
    VEC(struct run_times *) run_times;

    /* The rest belongs to the queue. */
    struct tree running; /* jobs, by id */
    struct tree waiting; /* jobs, in the user's own order */
    VEC(struct subqueue *) subqueues;
    int64_t running_weight;        /* the sum of request_weight over the running jobs */
    int64_t last_tag, started_tag; /* wfq's finish tags: the last given, and the greatest started */
    UserRecord record;             /* the part that is saved */
    /* `record` when their first job last started. If that is handed back, its wait still counts. */
    UserRecord record_at_start;
    bool overdue; /* their first waiting job has been first for longer than the patience */
    bool stale;   /* the sort keys of their subqueues must be worked out again */
    bool unsaved; /* `record` has changed since it was last saved */
    struct tree_node in_queue, in_patience;
};

/* Returns the job's record as it is to be saved. The record borrows from the job. */
JobRecord job_record(const struct job *job);
/* Whether the job's dependencies keep it from starting for as long as nobody cancels a job. */
bool job_is_blocked(const struct job *job);

/* Unfinished jobs and their users, as the core holds them. The rest of a job is in the store. */
#pragma once

#include "broker/core/model/dependency.h"
#include "broker/core/model/request.h"
#include "broker/core/model/run.h"
#include "proto/model/names.h"

enum phase {
    PHASE_ABSENT,
    PHASE_HELD,
    PHASE_DEPENDENT,    /* by its dependencies */
    PHASE_THROTTLED,    /* by its array's limit */
    PHASE_UNRECONCILED, /* it comes from a backup, and has not been released or may have run since
                         */
    PHASE_WAITING,
    PHASE_RUNNING
};

struct job {
    uint64_t id;
    struct submission *submission;
    struct resource_request *request;
    struct subqueue *subqueue;             /* while it waits */
    struct run *run;                       /* while it runs, once placed */
    struct dependency_set *dependency_set; /* until its dependencies are met */
    struct tree_node in_user, in_subqueue;
    int64_t key; /* the policy's */
    int64_t deadline_us;
    int32_t priority, nice;
    uint32_t name_hash; /* 0 if it has no name */
    uint32_t serial;    /* of its last dispatch */
    uint8_t attempts;
    uint8_t max_attempts; /* 0 if the broker lacks what it takes to dispatch it */
    enum phase phase : 8;
    unsigned final_state : 7; /* a JobState, once it has ended */
    bool has_key : 1;
    bool is_done_waiting : 1; /* for a faster GPU */
    bool is_replica : 1;
    bool is_restored : 1; /* it comes from a backup, and has not been released since */
    bool stood_in : 1;    /* it took the turn of another task of its batch */
};

/* A job, an array or a batch. Its jobs have consecutive ids, starting with its own. */
struct submission {
    uint64_t id;
    struct user *user;
    int64_t submitted_us;
    uint64_t directory; /* a hash */
    uint32_t job_count, unfinished;
    uint32_t throttle, let_through; /* those that wait or run */
    uint32_t first_failure;         /* that job's position plus 1, or 0 */
    /* Bits, since 8 more bytes would put a single job in malloc's next size. */
    uint32_t first_throttled : 30; /* none before this position is */
    bool throttle_is_due : 1, has_manifest : 1;
    int64_t expiry_us; /* no deadline of its jobs comes sooner */
    struct tree_node in_core, in_deadlines;
    struct job jobs[];
};

struct qos_usage {
    uint32_t unfinished, running, gpus;
};

/* A submission of replicas. */
struct service {
    uint64_t id;
    uint32_t replicas, name_hash;
};

struct user {
    uint32_t id;
    char name[FULL_NAME_MAX_BYTES + 1];
    const struct site *site; /* NULL until it is needed */
    bool is_local;           /* the broker let them in by their Unix account */
    uint32_t share;
    struct qos_usage qos_usage[MOST_QOS + 1]; /* by a demand's qos_index */
    int64_t running_weight;
    int64_t last_tag, started_tag; /* for wfq */
    struct tree running, waiting;  /* by job id, and in the user's own order */
    uint64_t unfinished, blocked;  /* see job_is_blocked */
    bool has_names_indexed;        /* see namesakes.h */
    VEC(struct subqueue *) subqueues;
    UserTurn record;
    UserTurn record_at_start; /* of the last first job, which a node may yet hand back */
    bool overdue;             /* the first waiting job is out of patience */
    bool stale;               /* the lanes' turns must be worked out again */
    bool unsaved;             /* `turn` has changed */
    VEC(struct node_exclusion) exclusions;
    VEC(struct service) services; /* in order; also the last few that have ended */
    VEC(struct run_times *) run_times;
    struct tree_node in_queue, in_patience;
};

/* The jobs of one submission so far, by QoS. */
struct submit_tally {
    uint32_t jobs[MOST_QOS + 1];
};

/* Borrows from the job. */
JobRecord job_record(const struct job *job);

/* Whether its dependencies keep it from starting for as long as nobody cancels a job. */
bool job_is_blocked(const struct job *job);

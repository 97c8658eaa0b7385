/* Unfinished jobs and their users, as the core holds them. The rest of a job is in the store. */
#pragma once

#include "broker/core/demand.h"

enum phase {
    PHASE_ABSENT,
    PHASE_HELD,
    PHASE_IN_DOUBT, /* it waited in a backup, and some node may have run it since */
    PHASE_WAITING,
    PHASE_RUNNING
};

struct job {
    uint64_t id;
    struct submission *submission;
    struct demand *demand;
    struct lane *lane; /* while it waits */
    struct run *run;   /* while it runs, once placed */
    struct tree_node in_user, in_lane;
    uint32_t serial; /* of its last dispatch */
    uint8_t attempts;
    uint8_t max_attempts; /* 0 if the broker lacks what it takes to dispatch it */
    enum phase phase : 8;
};

/* A job, an array or a batch. Its jobs have consecutive ids, starting with its own. */
struct submission {
    uint64_t id;
    struct user *user;
    int64_t submitted_us;
    uint32_t job_count, unfinished;
    struct job *jobs;
    struct tree_node in_core;
};

/* A node that had no account for a user is passed over for a while. */
struct bar {
    uint32_t node_id;
    int64_t until_us;
};

struct user {
    uint32_t id;
    struct tree running, waiting; /* by job id */
    uint64_t unfinished;
    VEC(struct lane *) lanes;
    UserTurn turn;
    UserTurn turn_at_start; /* of the last first job, which a node may yet hand back */
    bool overdue;           /* the first waiting job is out of patience */
    bool stale;             /* the lanes' turns must be worked out again */
    bool unsaved;           /* `turn` has changed */
    VEC(struct bar) bars;
    struct tree_node in_queue, in_patience;
};

/*
 * A view is the state of the grid at one moment, as one user may see it. This folder makes views
 * for the console and the web page, and keeps them up to date (subscription.h). A view never
 * changes once it is published, so threads can share it.
 *
 * This folder may use base, proto, store and the other libraries in tools/.
 */
#pragma once

#include <stdatomic.h>

#include "tools/client/job_list.h"

enum {
    VIEW_MOST_EVENTS = 1000
};

struct view_job {
    struct job_place place;
    uint64_t group_id;
    const char *user, *name, *node, *gpu_model, *reason;
    int64_t submitted_us, started_us;
    int64_t ran_us, read_us; /* how long it had run when it was last read, and that time */
    uint32_t stage; /* changes whenever the job starts or stops; see QueueSnapshot in wire.proto */
    uint32_t ordinal, gpus, time_limit_s, index;
    int32_t priority;
    bool in_array;
    /* The job may be frozen or still fetching its files, so its run time may be standing still. */
    bool may_be_paused;
};

struct view_node {
    const NodeInfo *info;
    GpuInfo **gpus; /* sorted by index */
    size_t gpu_count;
};

struct view_user {
    const char *name;
    const UserInfo *info;   /* NULL for a user who is known only from their jobs */
    const Balance *balance; /* NULL if the viewer may not see it */
    uint32_t running, waiting, gpus;
};

enum gpu_state {
    GPU_FREE,
    GPU_BUSY,
    GPU_IDLE,    /* it has a job, but its last sample showed no use */
    GPU_FOREIGN, /* a process that gpool did not start is using it */
    GPU_FAULTY,
    GPU_CLOSED,   /* it has no job, and its node is drained, set aside or unreachable */
    GPU_RESERVED, /* this and GPU_UNAVAILABLE are explained in tools/print/access.h */
    GPU_UNAVAILABLE,
    GPU_STATE_COUNT
};

/* A view's texts are as users wrote them, so escape them before they are shown. */
struct view {
    atomic_int references;
    struct arena arena;
    int64_t clock_offset_us; /* the broker's clock minus this machine's */
    const char *site;        /* the viewer's, whose name can change when it moves */
    uint32_t move_count;     /* see Grid */
    const RulesInfo *rules;
    const char *warning;
    VEC(struct view_node) nodes; /* sorted by site and name */
    VEC(struct view_user) users; /* sorted by name */
    VEC(Event *) events;         /* the oldest first */
    VEC(struct view_job) jobs;   /* the unfinished ones, sorted by id */
    /* The same jobs in another order: running, then waiting in queue order, then all others. */
    const struct view_job **queue;
    /* Set in a first view whose queue is too long to read at once. The next view has the jobs. */
    bool lacks_jobs;
    bool has_paused_jobs; /* some running job has `may_be_paused` set */
    uint64_t running, waiting, gpu_count, gpus_by_state[GPU_STATE_COUNT];
    uint64_t free_gpus_elsewhere;             /* the free GPUs that are not at the viewer's site */
    uint64_t ended[JOB_STATE__PREEMPTED + 1]; /* jobs ended since the broker's start */
};

extern const char *const view_gpu_state_names[GPU_STATE_COUNT];

/* Views are counted by reference. A new one has one reference, and view_retain adds another. */
struct view *view_new(void);
struct view *view_retain(struct view *view);
/* Drops a reference, and frees the view with its last one. `view` may be NULL. */
void view_release(struct view *view);

/*
 * These fill in a new view, from messages in its own arena. Call view_order_jobs once `jobs` is
 * complete, and view_set_users after that, because it counts each user's jobs.
 */
void view_set_nodes(struct view *view, NodeList *nodes, GpuList *list);
void view_order_jobs(struct view *view);
void view_set_users(struct view *view, const UserList *users, const LedgerPage *ledger);

enum gpu_state view_gpu_state(const GpuInfo *gpu);
/* Returns NULL if the job has ended or does not exist. */
const struct view_job *view_job(const struct view *view, uint64_t id);
/* Returns the present time by the broker's clock. */
int64_t view_now_us(const struct view *view);
/* Returns how long a running job has run by now, without the time that it was staged or frozen. */
int64_t view_job_ran_us(const struct view *view, const struct view_job *job);

/* The grid at one moment, as one person may see it. A view never changes once it is published. */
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
    uint32_t stage; /* see Standings */
    uint32_t ordinal, gpus, time_limit_s, index;
    int32_t priority;
    bool in_array;
};

struct view_node {
    const NodeInfo *info;
    GpuInfo **gpus; /* by index */
    size_t gpu_count;
};

struct view_user {
    const char *name;
    const UserInfo *info;   /* NULL for somebody known only by their jobs */
    const Balance *balance; /* NULL where the viewer may not see it */
    uint32_t running, waiting, gpus;
};

enum gpu_state {
    GPU_FREE,
    GPU_BUSY,
    GPU_IDLE, /* allocated, and its driver says that nothing runs */
    GPU_FOREIGN,
    GPU_FAULTY,
    GPU_CLOSED,   /* it has no job, and its node is drained, set aside or unreachable */
    GPU_RESERVED, /* this and the next are as in tools/print/access.h */
    GPU_UNAVAILABLE,
    GPU_STATE_COUNT
};

/* Texts are as their users wrote them: escape them for wherever they are shown. */
struct view {
    atomic_int references;
    struct arena arena;
    int64_t clock_offset_us; /* the broker's clock less this machine's */
    const RulesInfo *rules;
    const char *warning;
    VEC(struct view_node) nodes;   /* by site and name */
    VEC(struct view_user) users;   /* by name */
    VEC(Event *) events;           /* the oldest first */
    VEC(struct view_job) jobs;     /* the unfinished, by id */
    const struct view_job **queue; /* the same: the running, the waiting in turn, and the rest */
    bool lacks_jobs;               /* there are many, and the next view will have them */
    uint64_t running, waiting, gpu_count, gpus_by_state[GPU_STATE_COUNT];
    uint64_t free_gpus_elsewhere;             /* the free ones at other sites than the viewer's */
    uint64_t ended[JOB_STATE__PREEMPTED + 1]; /* since the broker's start */
};

extern const char *const view_gpu_state_names[GPU_STATE_COUNT];

struct view *view_new(void);
struct view *view_retain(struct view *view);
/* Takes NULL. */
void view_release(struct view *view);

/* To make one, give it these, from its own arena: first the nodes and its jobs, then the users. */
void view_set_nodes(struct view *view, NodeList *nodes, GpuList *list);
void view_order_jobs(struct view *view);
void view_set_users(struct view *view, const UserList *users, const LedgerPage *ledger);

enum gpu_state view_gpu_state(const GpuInfo *gpu);
/* NULL unless it is unfinished. */
const struct view_job *view_job(const struct view *view, uint64_t id);
/* By the broker's clock. */
int64_t view_now_us(const struct view *view);

/*
 * Nodes, and what is free on them.
 *
 * A bank is one node's GPUs of one type, and a job's GPUs all come from one bank. A pool is all
 * a site's banks of a type that are in the same partitions. Every node also has a bank without
 * GPUs, for the jobs that want none. A pool keeps its open banks ordered by what is free, so that
 * the tightest fit is a seek.
 */
#pragma once

#include "base/arena.h"
#include "base/tree.h"
#include "broker/core/model/rules.h"
#include "broker/core/model/sites.h"
#include "proto/job.pb-c.h"
#include "proto/model/gpu_model.h"

/* Signed, since a node may come back smaller than what its jobs hold. */
struct amount {
    int64_t gpus, cpus, mem_mib;
};

/* A promise to a waiting job. It lasts for one scheduling pass. */
struct backfill_hold {
    bool active;
    int64_t until_us;        /* a job that ends by then delays nothing */
    struct amount spare;     /* what the others may still take */
    const struct user *user; /* whose it is, or NULL */
    struct amount headroom;  /* what jobs with GPUs may take beside `spare`; see headroom.h */
};

enum gpu_type_kind {
    GPU_TYPE_GPUS,
    GPU_TYPE_CPU_NODES, /* the banks without GPUs, of nodes that have none */
    GPU_TYPE_GPU_HOSTS  /* and of those that have */
};

struct gpu_type {
    enum gpu_type_kind kind;
    uint64_t partitions; /* a bit for each */
    struct gpu_model model;
    uint64_t nominal_mib;
    const struct site *site;
    struct tree groups; /* by node id */
    struct tree open;   /* those of open nodes, by free GPUs and then free cores */
    struct tree due;    /* the same, by their node's next time limit, and then emptiest first */
    struct tree roomy;  /* the same by `spare_cpus`, if `keeps_roomy` */
    bool keeps_roomy;
    uint32_t speed, number;
    uint64_t wanted_in_pass; /* by a job that did not fit */
    bool claimed;            /* by a waiting job, in this pass */
    const struct user *claimant;
};

struct gpu_group {
    struct node *node;
    struct gpu_type *gpu_type;
    int64_t gpus, free_gpus;
    int64_t foreign_gpus;   /* in use outside the queue, and so never free */
    int64_t free_cpus;      /* the node's, when the bank was last filed */
    int64_t due_us;         /* likewise, the first expected end among the node's jobs */
    int64_t spare_cpus;     /* likewise, the most that a job which leaves the headroom could have */
    struct amount headroom; /* for one GPU, in thousandths; see headroom.h */
    struct tree_node in_gpu_type, in_open, in_due, in_roomy;
    struct backfill_hold hold;
};

struct device {
    const Gpu *gpu;
    struct gpu_group *group;       /* NULL if faulty */
    const GpuCondition *condition; /* or NULL */
    uint64_t partitions;
    bool foreign;
    struct run *run;
};

/* One attempt of a job, and what it holds. */
struct run {
    struct job *job;
    struct node *node;
    struct gpu_group *group;
    struct amount held;
    int64_t limit_us;        /* when it must have ended, or NEVER_US */
    int64_t expected_end_us; /* the same, or sooner where backfill predicts */
    int64_t delay_us;        /* see forecast_delay_us */
    uint64_t awaited_in_pass;
    int64_t idle_since_us; /* of its GPUs, or 0 */
    bool warned_idle;
    struct billing_account *account; /* NULL if it costs nothing */
    struct run *prev_in_account, *next_in_account;
    int64_t ran_us, measured_us; /* it had run for that long at this time; see measures.h */
    int64_t counted_from_us;     /* fair share has counted the time since then */
    bool is_frozen;
    bool start_is_unconfirmed; /* see EFFECT_CONFIRM */
    Usage usage;
    bool has_usage, is_staging;
    uint32_t staged_percent;
    struct arena arena;
    JobRecord *record;
    struct run *prev, *next;
};

struct reserved_part {
    const Reservation *reservation;
    const ReservedNode *part;
};

struct node {
    uint32_t id;
    bool reachable;
    bool open;               /* to new jobs: see cluster_review_node */
    bool unreconciled;       /* it has not told what it ran since the backup that was restored */
    int64_t silent_since_us; /* a steady time */
    int64_t lease_due_us;    /* when the next of its jobs has surely stopped, if it stays silent */
    VEC(struct reserved_part) reservations;
    VEC(AttemptId) unexpected_attempts; /* that it runs though it should not */
    NodeRecord *record;
    Condition *condition;
    struct arena record_arena, condition_arena;
    struct tree_node in_leases;
    struct site *site;
    struct arena arena; /* all that follows */
    const char *name;   /* in full: see proto/model/names.h */
    Inventory *inventory;
    struct device *devices;   /* one for each of the inventory's GPUs */
    struct gpu_group *groups; /* the first is the one without GPUs */
    size_t gpu_group_count;
    int64_t free_cpus, free_mem_mib;
    struct run *runs;
    struct tree_node in_cluster;
};

struct cluster {
    struct tree nodes; /* by id */
    VEC(struct gpu_type *) gpu_types;
    struct sites sites;
    const struct rules *rules;
    struct amount partition_totals[MOST_PARTITIONS]; /* their GPUs and cores */
    uint32_t absent;        /* nodes that are unreachable, and not declared lost */
    uint64_t types_version; /* changes when a GPU type appears */
    uint64_t nodes_version; /* changes when a node comes, goes or changes */
};

void cluster_free(struct cluster *cluster);
struct node *cluster_node(const struct cluster *cluster, uint32_t id);
/* What the store's index answers, for those who have no store. */
void cluster_find_types(const struct cluster *cluster, const char *model, uint64_t min_mem_mib,
                        void (*visit)(void *context, const char *model, uint64_t nominal_mib),
                        void *context);
/* Files every node afresh under rules that have changed. */
void cluster_set_rules(struct cluster *cluster, const struct rules *rules);
/* Adds or replaces a node. Its running jobs keep the GPUs whose UUIDs are still there. */
struct node *cluster_put_node(struct cluster *cluster, uint32_t id, const char *name,
                              const char *site, const Inventory *inventory);
void cluster_set_reachable(struct cluster *cluster, struct node *node, bool reachable);
void cluster_set_record(struct cluster *cluster, struct node *node, const NodeRecord *record);
/* Returns whether that changes what the node can take. */
bool cluster_set_condition(struct cluster *cluster, struct node *node, const Condition *condition);
/* A node is open if it is reachable, not drained, and has no fault and no strays. */
void cluster_review_node(struct cluster *cluster, struct node *node);

struct amount amount_plus(struct amount a, struct amount b);
struct amount amount_minus(struct amount a, struct amount b);
struct amount amount_least(struct amount a, struct amount b);
struct amount amount_most(struct amount a, struct amount b);
bool amount_covers(struct amount have, struct amount need);

struct amount gpu_group_total(const struct gpu_group *group);
/* The total, less what is in foreign use. */
struct amount gpu_group_usable(const struct gpu_group *group);
struct amount gpu_group_free(const struct gpu_group *group);
/* Takes from what is free; a negative amount gives back. */
void gpu_group_take(struct gpu_group *group, struct amount amount);
/* Keep the pools' trees true: the first before a bank goes, the second once its node has changed.
 */
void gpu_group_unfile(struct gpu_group *group);
void node_refile(struct node *node);
/* NULL if the node has none there. */
struct gpu_group *node_group(const struct node *node, const struct gpu_type *gpu_type);
/* The first partition that has the pool; one without a name or any rule if none does. */
const struct partition *gpu_type_first_partition(const struct gpu_type *gpu_type,
                                                 const struct rules *rules);
/* The first open bank that sorts at or after this many free GPUs and cores. */
struct gpu_group *gpu_type_seek(const struct gpu_type *gpu_type, int64_t free_gpus,
                                int64_t free_cpus);
/* Starts keeping `roomy`, if this is a pool of GPU hosts. Only jobs without GPUs have use for it.
 */
void gpu_type_keep_roomy(struct gpu_type *gpu_type);
/* The first bank in `roomy` that has this many spare cores. */
struct gpu_group *gpu_type_seek_roomy(const struct gpu_type *gpu_type, int64_t spare_cpus);

/* Takes what the run's record says that it holds, until node_detach. */
void node_attach(struct node *node, struct run *run);
void node_detach(struct run *run);
/* Its cores and memory, and its GPUs if they are in this bank. */
struct amount run_holds_in(const struct run *run, const struct gpu_group *group);
/* One that has outlived its prediction is expected to run to its limit. */
int64_t run_end_us(const struct run *run, int64_t now_us);
/* Whether it is expected to have ended by a time; never by now, since it has not. */
bool run_is_over(const struct run *run, int64_t now_us, int64_t time_us);
struct device *node_device(const struct node *node, const char *uuid);
int64_t node_free_gpus(const struct node *node);

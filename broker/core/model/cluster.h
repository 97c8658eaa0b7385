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
#include "broker/core/model/amount.h"
#include "broker/core/model/rules.h"
#include "broker/core/model/sites.h"
#include "proto/job.pb-c.h"
#include "proto/model/gpu_model.h"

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
    struct tree
        by_next_end; /* the same, by their node's next time limit, and then emptiest first */
    struct tree by_spare_cpus; /* the same by `spare_cpus`, if `indexes_spare_cpus` */
    bool indexes_spare_cpus;
    uint32_t speed, number;
    uint64_t wanted_in_pass; /* by a job that did not fit */
    bool claimed;            /* by a waiting job, in this pass */
    const struct user *claimant;
};

struct gpu_group {
    struct node *node;
    struct gpu_type *gpu_type;
    int64_t milligpus, free_milligpus;
    int64_t foreign_milligpus; /* in use outside the queue, and so never free */
    int64_t free_cpus;         /* the node's, when the bank was last filed */
    int64_t due_us;            /* likewise, the first expected end among the node's jobs */
    int64_t spare_cpus;     /* likewise, the most that a job which leaves the headroom could have */
    struct amount headroom; /* for one GPU, in thousandths; see headroom.h */
    struct tree_node in_gpu_type, in_open, in_by_next_end, in_by_spare_cpus;
    struct backfill_hold hold;
};

struct device {
    const Gpu *gpu;
    struct gpu_group *group;       /* NULL if faulty */
    const GpuCondition *condition; /* or NULL */
    uint64_t partitions;
    bool foreign;
    int64_t used_milligpus; /* by the runs below */
    VEC(struct run *) runs;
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

struct amount gpu_group_total(const struct gpu_group *group);
/* The total, less what is in foreign use. */
struct amount gpu_group_usable(const struct gpu_group *group);
struct amount gpu_group_free(const struct gpu_group *group);
/* NULL if the node has none there. */
struct gpu_group *node_group(const struct node *node, const struct gpu_type *gpu_type);
/* The first partition that has the pool; one without a name or any rule if none does. */
const struct partition *gpu_type_first_partition(const struct gpu_type *gpu_type,
                                                 const struct rules *rules);

struct device *node_device(const struct node *node, const char *uuid);
/* Whether the GPU is sound, and neither a job nor a foreign process uses it. */
bool device_is_unused(const struct device *device);
/* In whole GPUs. */
int64_t node_free_gpus(const struct node *node);

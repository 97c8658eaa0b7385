/*
 * Nodes, and what is free on them.
 *
 * A GPU group is one node's GPUs of one type, and a job's GPUs all come from one group. A GPU type
 * stands for all of a site's groups that have the same model, memory and partitions. Every node
 * also has a group without GPUs, for the jobs that want none.
 */
#pragma once

#include "base/arena.h"
#include "base/tree.h"
#include "broker/core/model/amount.h"
#include "broker/core/model/rules.h"
#include "broker/core/model/sites.h"
#include "proto/job.pb-c.h"
#include "proto/model/gpu_model.h"

/* Room that backfill keeps in a group for a waiting job. It lasts for one scheduling pass. */
struct backfill_hold {
    bool active;
    int64_t until_us;        /* a job that ends by then does not delay the waiting one */
    struct amount spare;     /* what jobs that run for longer may still take */
    const struct user *user; /* the waiting job's user, or NULL */
    struct amount headroom;  /* what jobs with GPUs may take beside `spare`; see fit/headroom.h */
};

enum gpu_type_kind {
    GPU_TYPE_GPUS,
    GPU_TYPE_CPU_NODES, /* groups without GPUs, on nodes that have no GPU */
    GPU_TYPE_GPU_HOSTS  /* groups without GPUs, on nodes that have GPUs */
};

struct gpu_type {
    enum gpu_type_kind kind;
    uint64_t
        partitions; /* a bit for each partition that it is in, by its index in its site's rules */
    struct gpu_model model;
    uint64_t nominal_mib;
    const struct site *site;
    struct tree groups; /* all of its groups, by node id */
    /* The next three trees have only the groups of open nodes; see group_index.h. */
    struct tree open;          /* by free GPUs, and then by free cores */
    struct tree by_next_end;   /* by `due_us`, and then with the emptiest first */
    struct tree by_spare_cpus; /* empty unless `indexes_spare_cpus` is set */
    bool indexes_spare_cpus;
    uint32_t speed;          /* see REFERENCE_SPEED */
    uint32_t number;         /* its index in cluster->gpu_types */
    uint64_t wanted_in_pass; /* the last pass in which a job that could use it did not fit */
    bool claimed;            /* a waiting job has claimed it in this pass */
    const struct user *claimant;
};

struct gpu_group {
    struct node *node;
    struct gpu_type *gpu_type;
    int64_t milligpus, free_milligpus;
    int64_t foreign_milligpus; /* in use by processes outside gpool, and so not free */
    /* The trees sort by the next three, so only node_reindex may change them. */
    int64_t free_cpus;      /* a copy of the node's */
    int64_t due_us;         /* the first expected end among the node's runs */
    int64_t spare_cpus;     /* the node's free cores, less its headroom */
    struct amount headroom; /* for one GPU; see node_headroom.h */
    struct tree_node in_gpu_type, in_open, in_by_next_end, in_by_spare_cpus;
    struct backfill_hold hold;
};

/* One GPU of a node. */
struct device {
    const Gpu *gpu;
    struct gpu_group *group;       /* NULL if the GPU is faulty */
    const GpuCondition *condition; /* from the last heartbeat, or NULL */
    uint64_t partitions;
    bool foreign;           /* a process outside gpool uses it */
    int64_t used_milligpus; /* how much of it `runs` hold together */
    VEC(struct run *) runs; /* at most one, since jobs take whole GPUs */
};

/* The part of an operator's reservation that is on one node. */
struct reserved_part {
    const Reservation *reservation;
    const ReservedNode *part;
};

struct node {
    uint32_t id;
    bool reachable;
    bool open;               /* it takes new jobs; see cluster_review_node */
    bool unreconciled;       /* it has not reported what it ran since the restored backup */
    int64_t silent_since_us; /* when it became unreachable, by the steady clock */
    int64_t lease_due_us;    /* if it stays so, when the next of its jobs has surely stopped */
    VEC(struct reserved_part) reservations;
    VEC(AttemptId) unexpected_attempts; /* those that it holds although it should not */
    NodeRecord *record;
    Condition *condition;
    struct arena record_arena, condition_arena;
    struct tree_node in_leases;
    struct site *site;
    struct arena arena; /* owns the name, inventory, devices and groups */
    const char *name;   /* the full name; see proto/model/names.h */
    Inventory *inventory;
    struct device *devices;   /* one for each of the inventory's GPUs */
    struct gpu_group *groups; /* the first is the one without GPUs */
    size_t gpu_group_count;
    int64_t free_cpus, free_mem_mib;
    struct allocation *allocations; /* a list, with one for each job that runs on it */
    struct tree_node in_cluster;
};

struct cluster {
    struct tree nodes;                /* by id */
    VEC(struct gpu_type *) gpu_types; /* a type stays after its last group has gone */
    struct sites sites;
    const struct rules *rules; /* the grid's, which give the speeds */
    uint32_t absent;           /* how many nodes are unreachable, and have not been declared lost */
    /* Caches compare these to see whether they are out of date. */
    uint64_t types_version; /* changes when a GPU type appears, or the rules or loans change */
    uint64_t nodes_version; /* changes when a node comes, goes or changes */
};

/* cluster.c */

void cluster_free(struct cluster *cluster);
/* Returns NULL if no node has that id. */
struct node *cluster_node(const struct cluster *cluster, uint32_t id);
/*
 * Whether any node of this type has known hardware. A node has none once it is revoked, and can
 * have none after a restore or a move, until its worker connects.
 */
bool gpu_type_has_hardware(const struct gpu_type *gpu_type);
/* Implements a catalog's find_types without a store, for the simulator and the tests. */
void cluster_find_types(const struct cluster *cluster, const char *model, uint64_t min_mem_mib,
                        void (*visit)(void *context, const char *model, uint64_t nominal_mib),
                        void *context);
void cluster_set_rules(struct cluster *cluster, const struct rules *rules);
/* Rebuilds the site's nodes, since the new rules may put their GPUs in other partitions. */
void cluster_set_site_rules(struct cluster *cluster, struct site *site, const struct rules *rules);
/*
 * Adds or rebuilds a node, which frees its earlier groups and devices. Its running jobs keep the
 * GPUs whose UUIDs are still there.
 */
struct node *cluster_put_node(struct cluster *cluster, uint32_t id, const char *name,
                              const char *site, const Inventory *inventory);
void cluster_set_reachable(struct cluster *cluster, struct node *node, bool reachable);
void cluster_set_record(struct cluster *cluster, struct node *node, const NodeRecord *record);
/* Returns whether the new condition changes what the node can take, and if so rebuilds it. */
bool cluster_set_condition(struct cluster *cluster, struct node *node, const Condition *condition);
/* Opens the node if it is reachable and not drained, and has no fault and no unexpected attempt. */
void cluster_review_node(struct cluster *cluster, struct node *node);

/* capacity.c. A group's amounts have its own GPUs, and the cores and memory of its whole node. */

struct amount gpu_group_total(const struct gpu_group *group);
/* Returns the total, less the GPUs that are in foreign use. */
struct amount gpu_group_usable(const struct gpu_group *group);
struct amount gpu_group_free(const struct gpu_group *group);
/* Returns the first partition that the type is in, or else one without a name or any rule. */
const struct partition *gpu_type_first_partition(const struct gpu_type *gpu_type);
/* Returns the node's group of this type, or NULL. */
struct gpu_group *node_group(const struct node *node, const struct gpu_type *gpu_type);
/* Returns NULL if the node has no GPU with that UUID. */
struct device *node_device(const struct node *node, const char *uuid);
/* Returns a number of whole GPUs. */
int64_t node_free_gpus(const struct node *node);
/* Whether the GPU is sound, and neither a job nor a foreign process uses it. */
bool device_is_unused(const struct device *device);

/* What a job asks for. Jobs that ask for the same share one demand, and what is known of it. */
#pragma once

#include <uthash.h>

#include "broker/core/cluster.h"
#include "broker/core/rules.h"

/* How the core asks the discovery index which GPU types suit a request. */
struct catalog {
    void *index;
    void (*find_types)(void *index, const char *model, uint64_t min_mem_mib,
                       void (*visit)(void *context, const char *model, uint64_t nominal_mib),
                       void *context);
};

/* A pool that could serve the demand. */
struct offer {
    struct pool *pool;
    int64_t run_us; /* expected there */
};

struct demand {
    struct arena arena;
    Resources *wanted;
    size_t holders;
    VEC(struct offer) offers; /* see demand_resolve */
    uint64_t types_version;
    bool servable; /* by an open node, as of `nodes_version` */
    uint64_t nodes_version;
    struct kind *kind; /* the queue's */
    UT_hash_handle hh;
};

struct demands {
    struct demand *table;
    struct cluster *cluster;
    const struct rules *rules;
    struct catalog catalog;
};

/* The caller becomes a holder. */
struct demand *demand_get(struct demands *demands, const Resources *wanted);
void demand_release(struct demands *demands, struct demand *demand);
/* Brings the offers up to date. The index is read only after a new GPU type has appeared. */
void demand_resolve(struct demands *demands, struct demand *demand);
/* The least that the job can start with on this node, and what it takes if there is room. */
struct amount demand_least(const struct demand *demand, const struct node *node);
struct amount demand_full(const struct demand *demand, const struct node *node);
/* When a job that starts at `start_us` must have ended, or NEVER_US. */
int64_t demand_limit_us(const struct demand *demand, int64_t start_us);

/* What a job asks for. Jobs that ask for the same share one demand, and what is known of it. */
#pragma once

#include <uthash.h>

#include "base/error.h"
#include "broker/core/model/cluster.h"
#include "broker/core/model/rules.h"
#include "proto/model/codec.h"

/* What the core asks of the store. */
struct catalog {
    void *index;
    /* Which GPU types suit a request. */
    void (*find_types)(void *index, const char *model, uint64_t min_mem_mib,
                       void (*visit)(void *context, const char *model, uint64_t nominal_mib),
                       void *context);
    const char *(*user_name)(void *index, struct arena *arena, uint32_t user_id);
    /* Of a job that has ended; NULL if it is not known. */
    const JobRecord *(*job_record)(void *index, struct arena *arena, uint64_t job_id);
    /* NULL where none is. */
    bool (*user_is_local)(void *index, uint32_t user_id);
};

/* A pool that could serve the demand, and the first of its partitions that would take it. */
struct candidate {
    struct gpu_type *gpu_type;
    const struct partition *partition; /* without a name or any rule for a pool that is in none */
    uint32_t limit_s;
    int64_t run_us; /* expected there */
    bool is_remote, has_lent_model;
    const struct loan *loan; /* NULL at home, and without trust */
};

/* A node that is passed over for a while. */
struct node_exclusion {
    uint32_t node_id;
    int64_t until_us;
    bool is_firm;        /* even if no other node could hold the job */
    bool is_for_room;    /* see locality_note_no_room */
    bool has_no_account; /* the node's worker has said that it has none for the user */
};

struct resource_request {
    struct arena arena;
    Resources *wanted;
    Reach *reach;
    struct site *origin;                   /* NULL where every site counts as its own */
    VEC(struct node_exclusion) exclusions; /* of its directory, or of room for its files */
    struct error *lack_of_room;            /* what a node last said about that, or NULL */
    size_t holders;
    const struct rules *rules;
    const struct qos *qos;            /* never NULL */
    size_t qos_index;                 /* MOST_QOS for none */
    char *obstacle;                   /* the rule that cost it the cheapest offer, or NULL */
    VEC(struct candidate) candidates; /* see request_resolve */
    uint64_t types_version;
    bool is_personal; /* a loan is for some of its site's users only */
    bool servable;    /* by an open node, as of `nodes_version` */
    uint64_t nodes_version;
    bool fits_beside_headroom; /* on an open node, as of `headroom_version` */
    uint64_t headroom_version;
    int64_t last_start_us;      /* of a job that asks for this */
    struct request_class *kind; /* the queue's */
    UT_hash_handle hh;
};

struct request_table {
    struct resource_request *table;
    struct cluster *cluster;
    const struct rules *rules;
    struct catalog catalog;
};

/* The caller becomes a holder. `reach` may be NULL. */
struct resource_request *request_get(struct request_table *requests, const Resources *wanted,
                                     const Reach *reach);
/* What tells it from all others, as RestartIndexEntry lays it out; and the way back, or NULL. */
blob request_key(const struct resource_request *request);
struct resource_request *request_of_key(struct request_table *requests, blob key);
void request_release(struct request_table *requests, struct resource_request *request);
/* Brings the offers up to date. The index is read only after a new GPU type has appeared. */
void request_resolve(struct request_table *requests, struct resource_request *request);
/* After the rules have changed. */
void request_table_review(struct request_table *requests);
/* NULL if the demand has no offer of that pool. */
const struct candidate *request_candidate(const struct resource_request *request,
                                          const struct gpu_type *gpu_type);
/*
 * Which of two equally quick offers is taken: the lower, of 17 bits. Its own site wins; jobs
 * without GPUs then keep off GPU hosts while they can; then the cheaper wins.
 */
uint64_t candidate_rank(const struct resource_request *request, const struct candidate *candidate);
/* The least that the job can start with in a bank of an offer's, and what it takes if there is
 * room. */
struct amount request_least(const struct resource_request *request, const struct gpu_group *group);
struct amount request_full(const struct resource_request *request, const struct gpu_group *group);
/* False, with the rule in `error`, if the partition does not take it. Sets its time limit there. */
bool request_suits(const struct resource_request *request, const struct partition *partition,
                   uint32_t *limit_s, struct error *error);
/* Whether -p leaves this partition open to it; `model` is of the GPUs in question, or NULL. */
bool request_allows_partition(const struct request_table *requests,
                              const struct resource_request *request,
                              const struct partition *partition, const char *model);
bool request_allows_site(const struct resource_request *request, const struct site *site);
/* Whether its lists of nodes and its constraint leave this bank open to it. */
bool request_accepts(const struct resource_request *request, const struct gpu_group *group);
/* In thousandths of a GPU. A job without GPUs weighs a tenth of one for each core. */
int64_t request_weight(const struct resource_request *request);
/* From its estimate, else its limit, else a nominal hour. */
int64_t request_run_s(const struct resource_request *request);

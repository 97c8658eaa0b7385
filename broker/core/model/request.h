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
struct offer {
    struct pool *pool;
    const struct partition *partition; /* without a name or any rule for a pool that is in none */
    uint32_t limit_s;
    int64_t run_us; /* expected there */
    bool is_abroad, has_lent_model;
    const struct loan *loan; /* NULL at home, and without trust */
};

/* A node that is passed over for a while. */
struct bar {
    uint32_t node_id;
    int64_t until_us;
    bool is_firm;        /* even if no other node could hold the job */
    bool is_for_room;    /* see travel_note_no_room */
    bool has_no_account; /* the node's worker has said that it has none for the user */
};

struct demand {
    struct arena arena;
    Resources *wanted;
    Reach *reach;
    struct site *origin;        /* NULL where every site counts as its own */
    VEC(struct bar) absences;   /* of its directory, or of room for its files */
    struct error *lack_of_room; /* what a node last said about that, or NULL */
    size_t holders;
    const struct rules *rules;
    const struct qos *qos;    /* never NULL */
    size_t qos_index;         /* MOST_QOS for none */
    char *obstacle;           /* the rule that cost it the cheapest offer, or NULL */
    VEC(struct offer) offers; /* see demand_resolve */
    uint64_t types_version;
    bool is_personal; /* a loan is for some of its site's users only */
    bool servable;    /* by an open node, as of `nodes_version` */
    uint64_t nodes_version;
    bool fits_beside_headroom; /* on an open node, as of `headroom_version` */
    uint64_t headroom_version;
    int64_t last_start_us; /* of a job that asks for this */
    struct kind *kind;     /* the queue's */
    UT_hash_handle hh;
};

struct demands {
    struct demand *table;
    struct cluster *cluster;
    const struct rules *rules;
    struct catalog catalog;
};

/* The caller becomes a holder. `reach` may be NULL. */
struct demand *demand_get(struct demands *demands, const Resources *wanted, const Reach *reach);
/* What tells it from all others, as SubmissionDigest lays it out; and the way back, or NULL. */
blob demand_key(const struct demand *demand);
struct demand *demand_of_key(struct demands *demands, blob key);
void demand_release(struct demands *demands, struct demand *demand);
/* Brings the offers up to date. The index is read only after a new GPU type has appeared. */
void demand_resolve(struct demands *demands, struct demand *demand);
/* After the rules have changed. */
void demands_review(struct demands *demands);
/* NULL if the demand has no offer of that pool. */
const struct offer *demand_offer(const struct demand *demand, const struct pool *pool);
/*
 * Which of two equally quick offers is taken: the lower, of 17 bits. Its own site wins; jobs
 * without GPUs then keep off GPU hosts while they can; then the cheaper wins.
 */
uint64_t offer_rank(const struct demand *demand, const struct offer *offer);
/* The least that the job can start with in a bank of an offer's, and what it takes if there is
 * room. */
struct amount demand_least(const struct demand *demand, const struct bank *bank);
struct amount demand_full(const struct demand *demand, const struct bank *bank);
/* False, with the rule in `error`, if the partition does not take it. Sets its time limit there. */
bool demand_suits(const struct demand *demand, const struct partition *partition, uint32_t *limit_s,
                  struct error *error);
/* Whether -p leaves this partition open to it; `model` is of the GPUs in question, or NULL. */
bool demand_allows_partition(const struct demands *demands, const struct demand *demand,
                             const struct partition *partition, const char *model);
bool demand_allows_site(const struct demand *demand, const struct site *site);
/* Whether its lists of nodes and its constraint leave this bank open to it. */
bool demand_accepts(const struct demand *demand, const struct bank *bank);
/* In thousandths of a GPU. A job without GPUs weighs a tenth of one for each core. */
int64_t demand_weight(const struct demand *demand);
/* From its estimate, else its limit, else a nominal hour. */
int64_t demand_run_s(const struct demand *demand);

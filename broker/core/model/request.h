/*
 * What a job asks for. All jobs that ask for the same share one request, and with it the work of
 * finding the GPU types that suit it.
 */
#pragma once

#include <uthash.h>

#include "base/error.h"
#include "broker/core/model/cluster.h"
#include "broker/core/model/rules.h"
#include "proto/model/codec.h"

/* What the core needs to read from the store. `index` is passed to each function. */
struct catalog {
    void *index;
    /* Calls `visit` once for each known GPU model and size that matches. */
    void (*find_types)(void *index, const char *model, uint64_t min_mem_mib,
                       void (*visit)(void *context, const char *model, uint64_t nominal_mib),
                       void *context);
    const char *(*user_name)(void *index, struct arena *arena, uint32_t user_id);
    /* Returns the record of a job that has ended, or NULL if the job is not known. */
    const JobRecord *(*job_record)(void *index, struct arena *arena, uint64_t job_id);
    /* This function may be NULL, and then no user is local. */
    bool (*user_is_local)(void *index, uint32_t user_id);
};

/* A GPU type that could serve a request, with the first of its partitions that would take it. */
struct candidate {
    struct gpu_type *gpu_type;
    const struct partition *partition; /* one without a name if the type is in none */
    const struct loan *loan;  /* NULL unless the type's site is remote and lends to the user's */
    int64_t run_us;           /* the expected run time on this type */
    uint32_t limit_s;         /* the time limit there, or 0 for none */
    uint32_t first_open_node; /* the lowest id of those that could hold the job, or 0; as of
                                 `nodes_version` */
    uint8_t qos_index;        /* see candidate_qos */
    bool is_remote;           /* the type is at another site than the user's */
    bool has_lent_model;      /* the loan covers this GPU model */
};

/* Returns the job's QoS at the candidate's site. */
static inline const struct qos *candidate_qos(const struct candidate *candidate)
{
    return rules_qos_at(candidate->gpu_type->site->rules, candidate->qos_index);
}

/* A node that is passed over for a while. */
struct node_exclusion {
    uint32_t node_id;
    int64_t until_us;
    bool is_firm;           /* it applies even if no other node could hold the job */
    bool is_for_disk_space; /* see locality_note_no_disk_space */
    bool has_no_account;    /* the node's worker has said that it has none for the user */
};

struct resource_request {
    struct arena arena;
    Resources *wanted;
    Reach *reach;           /* the sites that it may use, and the files that it needs */
    struct site *origin;    /* the user's site; if it is NULL, no site counts as remote */
    uint64_t allowed_sites; /* the site_bit of each site that it may use */
    VEC(struct node_exclusion) exclusions; /* nodes that lack its directory or disk space */
    struct error *disk_space_error;        /* a node's last complaint about disk space, or NULL */
    size_t references;
    struct resource_request *outline; /* see request_outline; NULL until it is needed */
    char *obstacle; /* why the cheapest unsuitable partition refuses it, or NULL */
    VEC(struct candidate) candidates; /* see request_resolve */
    uint64_t site_bits;               /* the site_bit of each candidate's site */
    uint64_t types_version;
    bool is_personal;           /* a loan covers only some users, so they may fare differently */
    bool fits_open_node;        /* an open node could hold it, as of `nodes_version` */
    VEC(uint32_t) listed_nodes; /* ids of the nodes in its --nodelist, as of `nodes_version` */
    uint64_t nodes_version;
    bool fits_beside_headroom; /* it could also leave the headroom, as of `headroom_version` */
    uint64_t headroom_version;
    int64_t last_start_us;       /* when a job with this request last started */
    struct request_class *class; /* the queue's class for it, or NULL */
    UT_hash_handle hh;
};

struct request_table {
    struct resource_request *table;
    struct cluster *cluster;
    struct catalog catalog;
};

/* Finds or creates a request, which the caller must release. `reach` may be NULL. */
struct resource_request *request_get(struct request_table *requests, const Resources *wanted,
                                     const Reach *reach);
/*
 * Works like request_get, for a job that is submitted now. If none of its sites has QoS or groups,
 * it drops the --qos or --account, as Slurm does without accounting.
 */
struct resource_request *request_get_for_new_job(struct request_table *requests, Resources wanted,
                                                 const Reach *reach);
/* Returns the bytes that identify the request. They are stored in RestartIndexEntry. */
blob request_key(const struct resource_request *request);
/* Works like request_get, from such a key. Returns NULL if the key is damaged. */
struct resource_request *request_of_key(struct request_table *requests, blob key);
void request_release(struct request_table *requests, struct resource_request *request);
/*
 * Brings `candidates` up to date. It does nothing unless the cluster's types_version has changed.
 */
void request_resolve(struct request_table *requests, struct resource_request *request);
/*
 * Returns a request with only this one's sites, GPUs, partition, QoS and account, which lasts as
 * long as this one does. A user's jobs have few outlines, however much else they differ in.
 */
struct resource_request *request_outline(struct request_table *requests,
                                         struct resource_request *request);
/* Returns the job's QoS at a site; see rules_qos_for. */
const struct qos *request_qos(const struct resource_request *request, const struct site *site);
/*
 * Returns the site by whose rules a waiting job is shown: its user's own if it may run there, and
 * else the first that it names. It is NULL for a request that has neither.
 */
const struct site *request_main_site(const struct request_table *requests,
                                     const struct resource_request *request);
/* Returns the first of the candidates at the site, or NULL. */
const struct candidate *request_candidate_at(const struct resource_request *request,
                                             const struct site *site);
/* Returns the same request for one site only, which the caller must release. */
struct resource_request *request_at_site(struct request_table *requests,
                                         const struct resource_request *request, const char *site);
/* Returns NULL if the type is not among the candidates. */
const struct candidate *request_candidate(const struct resource_request *request,
                                          const struct gpu_type *gpu_type);
/*
 * Ranks candidates that are equally quick, in 17 bits; the lowest wins. The user's own site comes
 * first, then nodes without GPUs for a job that wants none, and then the lower price.
 */
uint64_t candidate_rank(const struct resource_request *request, const struct candidate *candidate);
/*
 * request_full gives what the job takes in a candidate's group if there is room, and request_least
 * what it can start with. They differ only where cores or memory were left to the default.
 */
struct amount request_least(const struct resource_request *request, const struct gpu_group *group);
struct amount request_full(const struct resource_request *request, const struct gpu_group *group);
/*
 * Returns whether the partition takes the request, and if not names the rule in `error`. It sets
 * `limit_s` to the time limit that the job would have there.
 */
bool request_suits(const struct resource_request *request, const struct site *site,
                   const struct partition *partition, uint32_t *limit_s, struct error *error);
/*
 * Whether the request's -p allows this partition. `model` is that of the GPUs in question, or NULL.
 */
bool request_allows_partition(const struct resource_request *request, const struct site *site,
                              const struct partition *partition, const char *model);
bool request_allows_site(const struct resource_request *request, const struct site *site);
/* Whether it may run at its user's own site; see site_bit for a grid of very many sites. */
static inline bool request_allows_origin(const struct resource_request *request)
{
    return request->origin && request->allowed_sites & site_bit(request->origin);
}
/* Whether the request's --nodelist names this node. It is false if there is no such list. */
bool request_lists_node(const struct resource_request *request, const struct node *node);
/* Whether the request's --nodelist, --exclude and --constraint allow this group. */
bool request_accepts(const struct resource_request *request, const struct gpu_group *group);
/* Returns its weight in thousandths of a GPU. A job without GPUs weighs a tenth of one per core. */
int64_t request_weight(const struct resource_request *request);
/* Returns the first estimate of its run time, or else its time limit, or else an hour. */
int64_t request_run_s(const struct resource_request *request);

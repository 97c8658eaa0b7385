/* A fit query is a job as the scheduler tries it on nodes: its request, and what else counts. */
#pragma once

#include "base/clock.h"
#include "broker/core/model/group_index.h"
#include "broker/core/model/job.h"
#include "broker/core/model/run.h"
#include "broker/core/model/sort_key.h"

/*
 * A site's own users come first on its nodes. While any of them waits, other sites' jobs are tried
 * there only in a second round through the queue.
 */
enum round {
    ROUND_ANY, /* outside a pass, where rounds do not matter */
    ROUND_FIRST,
    ROUND_SECOND
};

/* For how many of a node's unused GPUs a job must leave cores and memory. See headroom.h. */
enum headroom {
    HEADROOM_NONE,
    HEADROOM_ONE_GPU, /* only while no GPU of the node has a job, and only if the job fits then */
    HEADROOM_ALL_GPUS
};

/* What a site's rules have against a job. Those that lift sooner come first. See limits.h. */
enum limit {
    LIMIT_NONE,
    LIMIT_RUNNING_JOBS,
    LIMIT_GPUS,
    LIMIT_OVERTAKING, /* its user's larger job goes first under the limit on GPUs */
    LIMIT_FUNDS,
    LIMIT_REFUSED /* the site would refuse the job if it were submitted now */
};

/*
 * job_query.h fills one in for a job. A query with only `request` set asks about the nodes alone,
 * whoever submits it. The request must be resolved (see request_resolve).
 */
struct fit_query {
    const struct resource_request *request;
    const struct user *excluded_for; /* the user whose node exclusions apply, or NULL */
    int64_t now_us;
    int64_t predicted_us;      /* the job's run time under predictive backfill, and otherwise 0 */
    const struct user *user;   /* if NULL, reservations, loans and directories are ignored */
    const struct rules *rules; /* the grid's */
    enum limit limit;          /* LIMIT_NONE unless a limit stops the job on all its candidates */
    const enum limit *limits;  /* for each candidate, or NULL if they all have `limit` */
    const struct site *only_site; /* if it is not NULL, the job may use no other */
    struct levels levels;         /* the QoS levels whose turn it is */
    bool has_reservation;         /* a reservation for its user is in force */
    bool only_firm_exclusions;    /* see struct node_exclusion */
    enum round round;
    const struct run_times *learned; /* of its user's jobs of this name, or NULL */
    struct gpu_group *only_group;    /* the group that a batch's plan has chosen, or NULL */
    enum headroom headroom;
    int64_t waits_since_us; /* its submission, or a later start of a job with the same request */
};

/* Returns a full name as the query's user would type it. */
static inline struct name_text fit_query_spells(const struct fit_query *query, const char *name)
{
    return site_spells(query->request->origin, name);
}

static inline enum limit fit_query_limit_on(const struct fit_query *query,
                                            const struct candidate *candidate)
{
    return query->limits ? query->limits[candidate - query->request->candidates.items]
                         : query->limit;
}

/* Returns the query as it would be if no limit stopped the job. */
static inline struct fit_query fit_query_without_limits(struct fit_query query)
{
    query.limit = LIMIT_NONE;
    query.limits = NULL;
    return query;
}

/* Returns when the job's time limit would run out if it started now in the group, or NEVER_US. */
static inline int64_t fit_query_limit_us(const struct fit_query *query,
                                         const struct gpu_group *group)
{
    uint32_t limit_s = request_candidate(query->request, group->gpu_type)->limit_s;

    return limit_s ? query->now_us + limit_s * SECOND_US : NEVER_US;
}

/* Returns that time, or an earlier one that predictive backfill expects. */
static inline int64_t fit_query_expected_end_us(const struct fit_query *query,
                                                const struct gpu_group *group)
{
    int64_t limit_us = fit_query_limit_us(query, group);

    return query->predicted_us ? MIN(query->now_us + query->predicted_us, limit_us) : limit_us;
}

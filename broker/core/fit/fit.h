/* Whether and where a request fits: now, around the reservations, or ever. */
#pragma once

#include "base/error.h"
#include "broker/core/model/group_index.h"
#include "broker/core/model/job.h"

/* A site's own users come first: while any of them waits, its nodes are lent only in a second
 * round. */
enum round {
    ROUND_ANY,
    ROUND_FIRST,
    ROUND_SECOND
};

/* For how many of a node's unused GPUs a job leaves cores and memory. See headroom.h. */
enum headroom {
    HEADROOM_NONE,
    HEADROOM_ONE_GPU, /* until one of the node's GPUs has a job, and only where it fits beside it */
    HEADROOM_ALL_GPUS
};

/* A job as the scheduler tries it. Its demand must be resolved. */
struct fit_query {
    const struct resource_request *request;
    const struct user *excluded_for; /* whose bars apply, or NULL */
    int64_t now_us;
    int64_t predicted_us;    /* its run time, where backfill goes by that; else 0 */
    const struct user *user; /* NULL overlooks the bookings, loans and directories */
    const struct rules *rules;
    bool only_free;       /* its account has no money */
    bool has_reservation; /* one holds for its user now */
    bool only_firm_exclusions;
    enum round round;
    const struct run_times *learned; /* or NULL */
    struct gpu_group *only_group;    /* where a plan has put it, or NULL */
    const struct job *yields_to;     /* a larger job of its user, under a limit on GPUs; or NULL */
    enum headroom headroom;
    int64_t waits_since_us; /* its submission, or the last start of a job that asks for the same */
};

/* When it must have ended if it started now in this bank, or NEVER_US; and when it is expected to.
 */
int64_t fit_query_limit_us(const struct fit_query *query, const struct gpu_group *group);
int64_t fit_query_expected_end_us(const struct fit_query *query, const struct gpu_group *group);
bool fit_query_allows(const struct fit_query *query, const struct gpu_group *group);
/* Whether only other jobs can be in the way there. */
bool fit_query_can_await(const struct fit_query *query, const struct gpu_group *group);
/* What it must leave there for bookings and as headroom, if it starts then. For `growth`, see
 * headroom.h. */
struct amount fit_query_must_leave(const struct fit_query *query, const struct gpu_group *group,
                                   int64_t start_us, struct amount growth);
/* What is free there now, less that. */
struct amount fit_query_free(const struct fit_query *query, const struct gpu_group *group);
/* What it could take there now, around the reservations and bookings. */
struct amount fit_query_room(const struct fit_query *query, const struct gpu_group *group);
/* The tightest bank of the pool, among those that would delay it least, where the job can start
 * now and delay no reservation. */
bool fit_now(const struct fit_query *query, const struct gpu_type *gpu_type,
             struct allocation *allocation);
/* Take a spot from what is free and from what the reservations leave spare, or give it back. */
void allocation_take(const struct fit_query *query, const struct allocation *allocation);
void allocation_return(const struct fit_query *query, const struct allocation *allocation);
/* Whether some node could hold the job if it had no jobs: at its best, or as it is now. */
bool fit_ever(const struct fit_query *query, bool as_it_is);
/* Says why none could, and what is the largest request that would fit. */
void fit_explain(const struct cluster *cluster, const struct resource_request *request,
                 struct error *error);

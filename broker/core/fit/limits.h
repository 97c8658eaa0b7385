/*
 * The limits that a site's rules put on a user: those of a QoS, and the balance of a prepaid
 * account. Each holds only on that site's nodes, and counts only the jobs that run there. No node
 * is held for a job that one of them stops.
 */
#pragma once

#include "broker/core/fit/fit_query.h"
#include "broker/core/model/state.h"

/* Counting. Each function adds a job with a `sign` of 1, and removes it with -1. */

/* Counts the job in its user's `pending`, if it is unfinished and not running. */
void limits_count_pending(struct core *core, const struct job *job, int sign);
void limits_count_running(const struct job *job, struct site_qos where, int sign);
/* When it adds the run, it looks up its QoS in the present rules of its site. */
void limits_count_run(struct run *run, int sign);
void outline_counts_add(outline_counts *counts, struct resource_request *outline, int64_t jobs);
struct qos_usage limits_usage(const struct user *user, struct site_qos where);

static inline struct site_qos candidate_site_qos(const struct candidate *candidate)
{
    return (struct site_qos){candidate->gpu_type->site, candidate_qos(candidate)};
}

static inline bool site_qos_equal(struct site_qos a, struct site_qos b)
{
    return a.site == b.site && a.qos == b.qos;
}

/* Judging */

/* Checks the site's rules on QoS and accounts that do not depend on the user's other jobs. */
bool limits_allow_job(const struct site *site, const struct user *user,
                      const struct resource_request *request, struct error *error);
/* Returns the limit that the job would pass if it ran there, beside `more` than its user runs. */
enum limit limits_passed(const struct fit_query *query, struct site_qos where,
                         struct qos_usage more);
/*
 * Returns the user's first waiting job, if only jobs that overtook it keep it over the limit on
 * GPUs. No more may overtake it then, or a stream of small jobs would keep it waiting for ever.
 */
const struct job *limits_overtaken_job(struct core *core, const struct fit_query *query,
                                       struct site_qos where);
/* Sets the query's `limit` and `limits`. They last until the core's effects are cleared. */
void limits_judge(struct core *core, struct fit_query *query);
/* Returns the limit that stops the job on all its candidates at the site, or LIMIT_NONE. A site
 * that has no candidate refuses the job. */
enum limit limits_at_site(const struct fit_query *query, const struct site *site);

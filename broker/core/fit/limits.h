/*
 * The limits on a user, wherever the job would run: those of its QoS, and the balance of a prepaid
 * account. No node is held for a job that one of them stops.
 */
#pragma once

#include "broker/core/fit/fit_query.h"
#include "broker/core/model/state.h"

enum limit {
    LIMIT_NONE,
    LIMIT_RUNNING_JOBS,
    LIMIT_GPUS,
    LIMIT_RULES_CHANGED, /* the job would be refused if it were submitted now */
    LIMIT_FUNDS
};

/* Adds the job to its user's QoS usage by its present phase, or with a `sign` of -1 removes it. */
void limits_count(const struct job *job, int sign);
/* Returns the limit that keeps the job from starting now, or LIMIT_NONE. */
enum limit limits_binding(const struct fit_query *query);
/* Does the same as if `more` jobs of its user and QoS were running too. */
enum limit limits_binding_beside(const struct fit_query *query, struct qos_usage more);
/* Checks the rules on QoS and accounts that do not depend on the user's other jobs. */
bool limits_allow_job(const struct rules *rules, const struct user *user,
                      const struct resource_request *request, struct error *error);

/* Refuses a request that no node could ever run, unless its sites have no nodes yet. */
bool limits_could_run(struct core *core, struct resource_request *request, struct error *error);
/* Also refuses what the rules do not allow this user. `so_far` counts the submission's jobs. */
bool limits_may_submit(struct core *core, uint32_t user_id, struct resource_request *request,
                       uint32_t count, struct submit_counts *so_far, struct error *error);

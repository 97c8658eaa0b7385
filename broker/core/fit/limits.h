/* The limits of a QoS, and prepayment. A job that one of them stops reserves nothing. */
#pragma once

#include "broker/core/fit/fit_query.h"
#include "broker/core/model/state.h"

enum limit {
    LIMIT_NONE,
    LIMIT_RUNNING_JOBS,
    LIMIT_GPUS,
    LIMIT_RULES_CHANGED, /* it would now be refused */
    LIMIT_FUNDS
};

/* Counts the job in its present phase, or with -1 takes that back. */
void limits_count(const struct job *job, int sign);
enum limit limits_binding(const struct fit_query *query);
/* As if these jobs of its user and QoS were running too. */
enum limit limits_binding_beside(const struct fit_query *query, struct qos_usage more);
/* The rules that do not depend on what else runs. */
bool limits_allow_job(const struct rules *rules, const struct user *user,
                      const struct resource_request *request, struct error *error);

/* Refuses what no known node could ever hold. With no node known, all is accepted. */
bool limits_could_run(struct core *core, struct resource_request *request, struct error *error);
/* Also refuses what the rules do not allow this user. */
bool limits_may_submit(struct core *core, uint32_t user_id, struct resource_request *request,
                       uint32_t count, struct submit_tally *so_far, struct error *error);

/* The limits of a QoS, and prepayment. A job that one of them stops reserves nothing. */
#pragma once

#include "broker/core/core.h"
#include "broker/core/fit/fit.h"

enum limit {
    LIMIT_NONE,
    LIMIT_RUNNING_JOBS,
    LIMIT_GPUS,
    LIMIT_RULES_CHANGED, /* it would now be refused */
    LIMIT_FUNDS
};

/* Counts the job in its present phase, or with -1 takes that back. */
void limits_count(const struct job *job, int sign);
/* The job as the scheduler tries it now. */
struct fit_query limits_query(struct core *core, struct job *job, int64_t now_us);
/* The same for a job that the user might submit now. Nodes that are barred to them stay so. */
struct fit_query limits_query_anew(struct core *core, uint32_t user_id,
                                   struct resource_request *request, int64_t now_us);
enum limit limits_binding(const struct fit_query *query);
/* As if these jobs of its user and QoS were running too. */
enum limit limits_binding_beside(const struct fit_query *query, struct tally more);
/* The rules that do not depend on what else runs. */
bool limits_allow_job(const struct rules *rules, const struct user *user,
                      const struct resource_request *request, struct error *error);

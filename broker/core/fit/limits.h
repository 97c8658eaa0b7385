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
void quotas_count(const struct job *job, int sign);
/* The job as the scheduler tries it now. */
struct ask quotas_ask(struct core *core, struct job *job, int64_t now_us);
/* The same for a job that the user might submit now. Nodes that are barred to them stay so. */
struct ask quotas_ask_anew(struct core *core, uint32_t user_id, struct demand *demand,
                           int64_t now_us);
enum limit quotas_binding(const struct ask *ask);
/* As if these jobs of its user and QoS were running too. */
enum limit quotas_binding_beside(const struct ask *ask, struct tally more);
/* The rules that do not depend on what else runs. */
bool quotas_allow_job(const struct rules *rules, const struct user *user,
                      const struct demand *demand, struct error *error);

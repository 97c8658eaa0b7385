/* Stopping preemptible jobs, borrowers' or those of a lower QoS level, for one that does not fit at
 * home. */
#pragma once

#include "broker/core/fit/fit.h"
#include "broker/core/model/state.h"

/* For this job, and those alike behind it. Each that it can serve joins the core's preemptors. */
void preempt_for(struct core *core, struct job *job, const struct fit_query *query);
bool preempt_is_under_way(const struct core *core, const struct job *job);

/*
 * Stops preemptible jobs to make room for a job that does not fit at its own site. The victims are
 * other sites' jobs, or jobs of a lower QoS level.
 */
#pragma once

#include "broker/core/fit/fit.h"
#include "broker/core/model/state.h"

/*
 * Makes room for this job, and for its user's next jobs with the same request. Each job for which
 * that succeeds is added to `core->preemptors`.
 */
void preempt_for(struct core *core, struct job *job, const struct fit_query *query);
bool preempt_is_under_way(const struct core *core, const struct job *job);

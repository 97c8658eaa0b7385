/* Stopping preemptible jobs of a lower QoS level, to make room for one that does not fit. */
#pragma once

#include "broker/core/core.h"
#include "broker/core/fit.h"

/* For this job, and those alike behind it. Each that it can serve joins the core's preemptors. */
void preempt_for(struct core *core, struct job *job, const struct ask *ask);
bool preempt_is_under_way(const struct core *core, const struct job *job);

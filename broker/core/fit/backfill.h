/*
 * EASY backfill holds room for the first job that does not fit, and lets later jobs start if they
 * do not delay it. That promise is a `struct backfill_hold`, and lasts for one pass.
 */
#pragma once

#include "broker/core/fit/fit_query.h"

/*
 * Puts a hold on the group where the running jobs' time limits let this job start soonest, among
 * GPU types that no other job has claimed. If no start can be promised, it holds the group that is
 * nearest to fitting, which jobs of up to an hour may still use. Returns that group, or NULL if
 * there is none that the job could wait for.
 */
struct gpu_group *backfill_hold_for(const struct fit_query *query, int64_t now_us);
/* Returns when the group's running jobs will have left room for the job, or NEVER_US if unknown. */
int64_t backfill_soonest_us(const struct fit_query *query, struct gpu_group *group);

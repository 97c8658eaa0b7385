/* EASY backfill's promise to the first job that does not fit. */
#pragma once

#include "broker/core/fit/fit_query.h"

/*
 * Reserves the bank, among the job's unclaimed pools, where the running jobs' limits let it start
 * soonest. Where no start can be promised, holds the bank that is nearest to fitting, which jobs
 * of up to an hour may still fill. Returns that bank, or NULL if none could ever hold the job.
 */
struct gpu_group *backfill_hold_for(const struct fit_query *query, int64_t now_us);
/* When the jobs that run there will have left room, or NEVER_US if that cannot be told. */
int64_t backfill_soonest_us(const struct fit_query *query, struct gpu_group *group);

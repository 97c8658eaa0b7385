/* Estimates of when jobs will end. Placement uses them, but backfill holds never do. */
#pragma once

#include "broker/core/fit/fit_query.h"
#include "broker/core/model/state.h"

/* Whether the job's run time is more than a guess, because its user gave it or it was learned. */
bool forecast_is_informed(const struct fit_query *query);
/* Returns the job's expected run time on the candidate's GPUs, on a node that is not overloaded. */
int64_t forecast_run_us(const struct fit_query *query, const struct candidate *candidate);
/* Returns what this node adds to that: the time to reach it and copy files, and its overload. */
int64_t forecast_delay_us(const struct fit_query *query, const struct candidate *candidate,
                          const struct node *node);

/*
 * Returns when the run is expected to end, or NEVER_US if it has neither an estimate nor a limit. A
 * run that is late is expected to take as long again.
 */
int64_t forecast_end_us(struct core *core, const struct run *run, int64_t now_us);
/* Returns how far off a forecast of `span_us` may be before it counts as wrong. */
int64_t forecast_slack_us(int64_t span_us);

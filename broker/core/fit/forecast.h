/* When jobs are likely to end. Promises to other jobs rest on time limits, and never on this. */
#pragma once

#include "broker/core/fit/fit_query.h"
#include "broker/core/model/state.h"

/* Whether its run time is more than a guess: its user gave it, or it was learned. */
bool forecast_is_informed(const struct fit_query *query);
/* On an offer's GPUs, at an unloaded node. */
int64_t forecast_run_us(const struct fit_query *query, const struct candidate *candidate);
/* What the node adds to that: the way there, and its load. */
int64_t forecast_delay_us(const struct fit_query *query, const struct candidate *candidate,
                          const struct node *node);

/* One that is late is expected to take as long again. NEVER_US if nothing says when it ends. */
int64_t forecast_end_us(struct core *core, const struct run *run, int64_t now_us);
/* By how much something that was to take so long may be off before that counts as a failure. */
int64_t forecast_slack_us(int64_t span_us);

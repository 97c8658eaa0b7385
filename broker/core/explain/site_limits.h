/* Says what the rules of each of a waiting job's sites have against it, and whose rules they are.
 */
#pragma once

#include "broker/core/fit/fit_query.h"
#include "broker/core/model/state.h"

/* Returns a sentence about the limit or rule that stops the job at one of its sites, or NULL. */
const char *site_limits_describe(struct core *core, struct job *job, const struct fit_query *query,
                                 const struct site *site, struct arena *arena);
/* Returns when the limit on a candidate lifts: 0 if there is none, and NEVER_US if that is unknown.
 */
int64_t site_limits_lift_us(const struct fit_query *query, const struct candidate *candidate);

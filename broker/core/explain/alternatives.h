#pragma once

#include "broker/core/core.h"
#include "broker/core/fit/fit.h"

/* Lists the smallest changes to a request with which it would start now. Call it in
 * schedule_inspect. */
void alternatives_find(struct core *core, const struct fit_query *query, struct arena *arena,
                       Explanation *out);

#pragma once

#include "broker/core/fit/fit.h"
#include "broker/core/model/state.h"

/* Lists the smallest changes to a request with which it would start now. Call it in
 * schedule_inspect. */
void alternatives_find(struct core *core, const struct fit_query *query, struct arena *arena,
                       Explanation *out);

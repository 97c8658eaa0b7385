/* Finds other options with which a waiting job would start now, for `gpool why`. */
#pragma once

#include "broker/core/fit/fit.h"
#include "broker/core/model/state.h"

/* Fills in `out->would_start` with the smallest changes. Call it from within schedule_inspect. */
void alternatives_find(struct core *core, const struct fit_query *query, struct arena *arena,
                       Explanation *out);

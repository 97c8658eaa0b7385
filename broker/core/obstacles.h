/* What stands in a waiting job's way on one kind of node. Call it in schedule_inspect. */
#pragma once

#include "broker/core/fit.h"

/* A sentence, or NULL if the offer has no nodes. Lowers `soonest_us` to when one will have room. */
const char *obstacles_describe(const struct ask *ask, const struct offer *offer, bool names_site,
                               struct arena *arena, int64_t *soonest_us);

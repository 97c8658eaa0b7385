/* Well-known placements to compare the broker's with. Only the simulator has them. */
#pragma once

#include "broker/core/search/search.h"

#define BASELINE_NAMES "max-min, sufferage, mct, met, olb, textbook-min-min, polish"

/* Returns NULL if no baseline has this name. */
const struct placement *baseline_named(const char *name);

/* Placements to measure the broker's against. Only the simulator has them. */
#pragma once

#include "broker/core/search/search.h"

#define BASELINE_NAMES "max-min, sufferage, mct, met, olb, textbook-min-min, polish"

/* NULL if there is none. */
const struct placement *baseline_named(const char *name);

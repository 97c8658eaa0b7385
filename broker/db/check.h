/* Finds damaged records in a broker's store, and repairs it by giving up what they held. */
#pragma once

#include "base/error.h"

/* Prints what it finds. Returns whether the store is sound, or has been repaired. */
bool check_store(const char *state, bool repair, struct error *error);

/* Finding damage in a broker's store, and giving up what is damaged to save the rest. */
#pragma once

#include "base/error.h"

/* Prints what it finds, and returns whether the store is sound, or now is. */
bool check_store(const char *state, bool repair, struct error *error);

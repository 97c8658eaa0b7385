/* Whether a path on one machine is the same directory as on another. */
#pragma once

#include <stdbool.h>

#include "proto/job.pb-c.h"

/* False if it cannot be looked at. */
bool whereabouts_of(const char *directory, Whereabouts *out);
/* A wrong "no" only costs a copy, so in doubt it is no. */
bool whereabouts_agree(const Whereabouts *a, const Whereabouts *b);

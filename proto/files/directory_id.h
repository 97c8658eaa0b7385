/* Whether a path on one machine is the same directory as on another. */
#pragma once

#include <stdbool.h>

#include "proto/job.pb-c.h"

/* False if it cannot be looked at. */
bool directory_id_of(const char *directory, DirectoryId *out);
/* A wrong "no" only costs a copy, so in doubt it is no. */
bool directory_id_agree(const DirectoryId *a, const DirectoryId *b);

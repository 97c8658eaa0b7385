/* Tells whether a path on one machine is the same directory as that path on another. */
#pragma once

#include <stdbool.h>

#include "proto/job.pb-c.h"

/* Returns false if the directory cannot be examined. */
bool directory_id_of(const char *directory, DirectoryId *out);
/* Returns whether two ids are of one directory. In doubt it says no, which only costs a copy. */
bool directory_id_agree(const DirectoryId *a, const DirectoryId *b);

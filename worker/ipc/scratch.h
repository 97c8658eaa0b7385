/* The worker's folder for private copies and guests' homes. Others can pass through it, but not
 * list it. */
#pragma once

#include <sys/types.h>

#include "base/error.h"

/* Makes the scratch folder if need be, and `path` in it for this account alone. */
bool scratch_make_folder(const char *path, uid_t uid, gid_t gid, struct error *error);

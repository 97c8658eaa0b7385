/*
 * The scratch folder, where the worker keeps private copies and guests' homes. Other accounts can
 * reach their own folders in it, but cannot list it.
 */
#pragma once

#include <sys/types.h>

#include "base/error.h"

/* Makes `path`, which only this account may enter, and the scratch folder above it if need be. */
bool scratch_make_folder(const char *path, uid_t uid, gid_t gid, struct error *error);

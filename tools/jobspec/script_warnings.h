/*
 * Warns of likely mistakes in a script that Slurm would accept silently, such as unread directives.
 */
#pragma once

#include "base/alloc.h"

void script_warn(const char *script, const char *name, bool has_gpus);

/* What a script says and probably does not mean, where Slurm would keep quiet. */
#pragma once

#include "base/alloc.h"

void script_warn(const char *script, const char *name, bool has_gpus);

/* `scontrol show`, which prints jobs, nodes and partitions as records of Key=Value words. */
#pragma once

#include "tools/slurm/front_ends.h"

/* `names` is a comma-separated list, or NULL for all. Returns the exit status. */
int scontrol_show(struct context *context, const struct usage *usage, const char *subject,
                  const char *names, bool on_one_line);

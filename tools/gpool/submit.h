/* The steps of `gpool submit` that `gpool serve` takes too. `values` are by enum job_option. */
#pragma once

#include "tools/client/draft.h"
#include "tools/gpool/command.h"

/* Exits on wrong usage. */
JobSpec *submit_make_spec(struct context *context, const struct usage *usage, const char **values,
                          char **argv, int argc);
/* Sends the script or command as a job, and prints its id. Returns the exit status. */
int submit_spec(struct context *context, const JobSpec *spec, const char **values,
                struct operands job);

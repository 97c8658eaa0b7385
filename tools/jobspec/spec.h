/* From the values of a job's options, by enum job_option, to its spec. */
#pragma once

#include "proto/model/job_spec.h"
#include "tools/jobspec/flags.h"

/* Whether one value is well formed, whatever the others are. */
bool job_option_check(enum job_option option, const char *value, struct error *error);
/* The spec for a command, or for a script's name and arguments. NULL on failure. */
JobSpec *job_options_spec(struct arena *arena, const char *const *values, char *const *argv,
                          int argc, struct error *error);

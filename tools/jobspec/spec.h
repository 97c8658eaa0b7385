/* From the values of a job's options, by enum job_option, to its spec. */
#pragma once

#include "proto/model/job_spec.h"
#include "tools/jobspec/flags.h"

/* Whether one value is well formed, whatever the others are. */
bool job_spec_check_option(enum job_option option, const char *value, struct error *error);
/* Gives --site the value of GPOOL_SITE, unless the option was given. */
bool job_spec_default_site(const char **values, struct error *error);
/* The spec for a command, or for a script's name and arguments. NULL on failure. */
JobSpec *job_spec_from_options(struct arena *arena, const char *const *values, char *const *argv,
                               int argc, struct error *error);

/* Makes a JobSpec from the values of a job's options. `values` are indexed by enum job_option. */
#pragma once

#include "proto/model/job_spec.h"
#include "tools/jobspec/flags.h"

/* Checks that one option's value is well formed, without regard to the other options. */
bool job_spec_check_option(enum job_option option, const char *value, struct error *error);
/* Gives --site the value of GPOOL_SITE, unless the option was given. */
bool job_spec_default_site(const char **values, struct error *error);
/* `argv` is the command, or a script's name and arguments. Returns NULL on failure. */
JobSpec *job_spec_from_options(struct arena *arena, const char *const *values, char *const *argv,
                               int argc, struct error *error);

/* Slurm's --export: which of the submitter's variables a job gets. */
#pragma once

#include "proto/job_spec.h"

/* Adds the variables that it names to the spec's. */
bool exports_parse(struct arena *arena, const char *text, JobSpec *spec, struct error *error);
/* Unless it says ALL, only the few variables that any login has are kept. */
bool exports_keep(const char *text, blob variable);
void exports_filter(const char *text, JobContext *context);

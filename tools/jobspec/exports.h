/* Slurm's --export and --propagate: which of its submitter's variables and limits a job gets. */
#pragma once

#include "proto/model/job_spec.h"

/* Adds the variables that it names to the spec's. */
bool exports_parse(struct arena *arena, const char *text, JobSpec *spec, struct error *error);
/* Unless it says ALL, only the few variables that any login has are kept. */
bool exports_keep(const char *text, blob variable);
void exports_filter(const char *text, JobContext *context);

/* The length of the variable's name that `text` starts with, or 0. */
size_t variable_name_length(const char *text);
/* Whether it has the form NAME=VALUE. */
bool text_is_assignment(const char *text);
/* Whether the node sets the variable of this name for each job. */
bool variable_is_set_by_node(const char *name);

/* Puts this process's soft limits in the context. `text` is the value of --propagate, or NULL. */
bool propagate_parse(struct arena *arena, const char *text, JobContext *context,
                     struct error *error);

/* Slurm's --export and --propagate: which of its submitter's variables and limits a job gets. */
#pragma once

#include "proto/model/job_spec.h"

/* Parses a value of --export, and adds the variables that it names to the spec's. */
bool exports_parse(struct arena *arena, const char *text, JobSpec *spec, struct error *error);
/*
 * Whether a job gets this variable of the submitter's environment. Unless the value of --export
 * says ALL, only the few variables that every login has are kept.
 */
bool exports_keep(const char *text, blob variable);
/* Removes the variables from the context's environment that exports_keep does not keep. */
void exports_filter(const char *text, JobContext *context);

/* The length of the variable's name that `text` starts with, or 0. */
size_t variable_name_length(const char *text);
/* Whether the text has the form NAME=VALUE. */
bool text_is_assignment(const char *text);
/* Whether the node sets this variable for each job, so that the submitter's value means nothing. */
bool variable_is_set_by_node(const char *name);

/* Puts this process's soft limits in the context. `text` is the value of --propagate, or NULL. */
bool propagate_parse(struct arena *arena, const char *text, JobContext *context,
                     struct error *error);

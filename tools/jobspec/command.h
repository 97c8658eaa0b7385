/*
 * No shell reads a job's command on the node, so these do at submission what a user expects of one:
 * variable assignments, wildcards and choosing an interpreter.
 */
#pragma once

#include "proto/model/job_spec.h"
#include "tools/jobspec/flags.h"

/* Moves leading NAME=VALUE words to --env. `values` are indexed by enum job_option. */
bool job_command_take_variables(struct arena *arena, const char **values, struct operands *command,
                                struct error *error);
/*
 * Replaces each argument that has a pattern with the paths that match it in the job's directory.
 * There is one entry in `patterns` for each argument, and it may be NULL.
 */
bool job_command_expand(struct arena *arena, JobSpec *spec, char *const *patterns,
                        struct error *error);
/* Puts the interpreter in front of a command like train.py that would not start by itself. */
void job_command_add_interpreter(struct arena *arena, JobSpec *spec);

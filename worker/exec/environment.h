/* A job's environment: gpool's variables, Slurm's, those it asked for, and its submitter's. */
#pragma once

#include "worker/exec/launch_spec.h"

/* The GPUs that a job is given. The first three fields are comma-separated lists. */
struct given_gpus {
    const char *uuids, *visible_names, *indices;
    const char *model;
};

/* Everything that one launch of a job is made from. */
struct launch_context {
    struct arena *arena;
    const Assignment *assignment;
    const struct verified_job *job;
    const struct launch_node *node;
    struct given_gpus gpus;
    blob directory;
};

/* Appends the job's variables to `list`, as strings that each end in NUL. */
void environment_write(struct buffer *list, const struct launch_context *at);
/* Whether the supervisor is to choose MASTER_PORT, since the job has not set it. */
bool environment_wants_port(const JobSpec *spec);
mode_t environment_umask(const struct verified_job *job);

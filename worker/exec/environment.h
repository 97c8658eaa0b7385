/* The variables that a job starts with: gpool's, Slurm's, those asked for, and its submitter's. */
#pragma once

#include "worker/exec/launch_spec.h"

/* Lists with commas. */
struct given_gpus {
    const char *uuids, *visible_names, *indices;
    const char *model;
};

/* One start of a job. */
struct launch_context {
    struct arena *arena;
    const Assignment *assignment;
    const struct verified_job *job;
    const struct launch_node *node;
    struct given_gpus gpus;
    blob directory;
};

/* Adds them as strings that end in NUL, and returns how many. */
void environment_write(struct buffer *list, const struct launch_context *at);
/* Whether its supervisor is to add MASTER_PORT. */
bool environment_wants_port(const JobSpec *spec);
mode_t environment_umask(const struct verified_job *job);

/*
 * worker/exec builds a job's launch and hands it to a supervisor (supervisor_pool.h). It also keeps
 * what a launch leaves on the node: the attempt store, the logs and orphaned processes. This folder
 * may use base, proto, store, and worker's ipc, cgroup, sandbox, node and auth.
 *
 * This header builds the LaunchSpec of a verified job: its command, environment, files and limits.
 */
#pragma once

#include "proto/records.pb-c.h"
#include "worker/auth/verify.h"
#include "worker/ipc/sandbox.h"
#include "worker/node/cores.h"
#include "worker/node/gpus.h"

/* What the node contributes to one launch. */
struct launch_node {
    const char *name;
    const Inventory *inventory;
    const struct gpus *gpus;
    struct cores *cores;
    bool filters_devices;
    const char *log;  /* the path of the job's log, without the stream's suffix */
    const char *mark; /* the variable that marks the job's processes; see orphans.h */
    const char *copy; /* where the job runs if it needs a private copy, or "" */
    const struct member *member;
    const char *site;
    const char *host;                      /* the host name for Slurm's variables, or NULL */
    const char *front_ends;                /* the folder of the Slurm front ends, or NULL */
    bool front_ends_are_public;            /* other accounts than the worker's can read it */
    const struct sandbox_request *sandbox; /* NULL unless the job is a guest's */
};

/* What launch_prepare fills in. */
struct launch {
    struct buffer *packed_spec;
    AttemptRecord *record; /* gets the job's cores, and the file for a note on its end */
    const char *gpu_model;
};

/* Changes a packed LaunchSpec so that the job runs in its private copy. */
void launch_use_copy(struct buffer *packed_spec);
/* The path of the job's output file or error file, as spec_output_path gives it. */
char *launch_output_path(struct arena *arena, const Assignment *assignment,
                         const struct verified_job *job, const char *node, int stream);

/*
 * Packs the LaunchSpec, and takes the job's cores from the node's free ones. Returns false, having
 * taken none, if the assignment names a GPU that this node does not have.
 */
bool launch_prepare(struct launch *launch, struct arena *arena, const Assignment *assignment,
                    const struct verified_job *job, const struct launch_node *node);

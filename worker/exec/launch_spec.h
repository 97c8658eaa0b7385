/* Turns an admitted job into a supervisor's order: its command, environment, files and cell. */
#pragma once

#include "proto/records.pb-c.h"
#include "worker/auth/verify.h"
#include "worker/ipc/sandbox.h"
#include "worker/node/cores.h"
#include "worker/node/gpus.h"

struct launch_node {
    const char *name;
    const Inventory *inventory;
    const struct gpus *gpus;
    struct cores *cores;
    bool filters_devices;
    const char *log;  /* the path of the job's log, without its stream */
    const char *mark; /* see leftovers.h */
    const char *copy; /* where the job runs if it turns out to need a private copy; or NULL */
    const struct keys *keys;
    const char *site;
    const char *host;                      /* see machine_host; or NULL */
    const char *front_ends;                /* their folder, or NULL */
    bool front_ends_are_public;            /* and so open to other accounts than the worker's */
    const struct sandbox_request *sandbox; /* NULL unless the job is a guest's */
};

struct launch {
    struct buffer *packed_spec;
    AttemptRecord *record; /* gets the cores, which are taken, and where a note on its end goes */
    const char *gpu_model;
};

/* Points the order at that copy. */
void launch_use_copy(struct buffer *packed_spec);
/* Its output file or its error file, as spec_output_path. */
char *launch_output_path(struct arena *arena, const Assignment *assignment,
                         const struct verified_job *job, const char *node, int stream);

/* False, with nothing taken, if the assignment names a GPU that this node does not have. */
bool launch_prepare(struct launch *launch, struct arena *arena, const Assignment *assignment,
                    const struct verified_job *job, const struct launch_node *node);

/*
 * Which GPUs are free to one user. A GPU is free if a job that they submitted now, with one GPU and
 * no other request, would start on it. That job goes through the scheduler's own tests, behind the
 * waiting jobs that would be ahead of it, so a listing and the scheduler cannot disagree.
 */
#pragma once

#include "broker/core/fit/fit.h"
#include "broker/core/model/state.h"

/* The trial jobs of one user, one with a GPU and one without. It is valid only during `look`. */
struct availability_check;

/* What is free to the user in one group. */
struct availability {
    /* How many such jobs would start in the group. They would take its first unused GPUs. */
    int64_t free_gpus;
    Access access; /* its reason says why the other unused GPUs are not free */
};

/*
 * Calls `look`, which may call availability_in. Schedule first, so that no job is about to start.
 */
void availability_inspect(struct core *core, uint32_t user_id, const char *site, int64_t now_us,
                          struct arena *arena,
                          void (*look)(void *context, struct availability_check *check),
                          void *context);
/*
 * Tests one group. For a group without GPUs, the job asks for none. A closed node gets no reason
 * here. The texts are in the arena that was given to availability_inspect.
 */
struct availability availability_in(struct availability_check *check,
                                    const struct gpu_group *group);

/* Records a worker's answer to whether it has a local account for the user. */
void availability_note_account(struct core *core, uint32_t user_id, uint32_t node_id,
                               bool has_account, int64_t now_us);

/* Reading where all unfinished jobs stand, from the few bytes a job in which the broker tells. */
#pragma once

#include "tools/client/job_list.h"

struct standing {
    struct job_place place;
    uint32_t stage, ordinal; /* see Standings */
    int32_t priority;
    const char *reason;
    /* With labels, if it has never started. */
    char *user, *name, *gpu_model;
    uint64_t array_id; /* or 0 */
    uint32_t gpus, time_limit_s, index;
};

struct queue_snapshot_reader {
    struct arena *arena; /* for the texts */
    bool wants_labels;
    void (*take)(void *context, const struct standing *job);
    void *context;
};

/* Hands them over by id. */
bool client_read_queue_snapshot(struct client *client, struct queue_snapshot_reader reader,
                                struct error *error);

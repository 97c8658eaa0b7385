/*
 * Learns how long each user's jobs of each name take on each GPU model. The scheduler uses that for
 * jobs that have no estimate.
 */
#pragma once

#include <uthash.h>

#include "broker/core/model/job.h"
#include "proto/records.pb-c.h"

enum {
    MOST_NAMES_PER_USER = 256,
    MOST_MODELS_PER_NAME = 16
};

struct model_time {
    char *model;               /* empty for jobs without GPUs */
    int64_t mean_us, saved_us; /* the mean now, and as it was last saved */
    uint32_t samples, speed;
};

struct run_times {
    uint64_t key; /* the user's id and the hash of the name */
    VEC(struct model_time) models;
    int64_t used_us;         /* when the last sample came; the oldest names are dropped first */
    uint64_t speeds_version; /* the cluster's types_version when `speed` was looked up */
    UT_hash_handle hh;
};

struct core;

/* Returns NULL if no job with this job's user and name has completed. */
const struct run_times *run_times_of(struct core *core, const struct job *job);
/* Returns the mean on a model, or one scaled by speed from another model, or 0 if there is none. */
int64_t run_times_on(const struct run_times *times, const char *model, uint32_t speed);
/* Adds the run time of a job that has completed, unless the job has no name. */
void run_times_note(struct core *core, const struct job *job, const char *model, int64_t ran_us,
                    int64_t now_us);
void run_times_free(struct core *core);

/* Returns the mean on the model with the most samples, in seconds; or 0 if `learned` is NULL. */
int64_t run_times_typical_s(const struct run_times *learned);
void run_times_restore(struct core *core, struct user *user, uint32_t name_hash,
                       const RunTimes *record);

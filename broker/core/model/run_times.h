/* How long each user's jobs of each name have taken, on each GPU model. */
#pragma once

#include <uthash.h>

#include "broker/core/model/job.h"
#include "proto/records.pb-c.h"

enum {
    MOST_NAMES_PER_USER = 256,
    MOST_MODELS_PER_NAME = 16
};

struct model_time {
    char *model; /* empty without GPUs */
    int64_t mean_us, saved_us;
    uint32_t samples, speed;
};

struct run_times {
    uint64_t key;
    VEC(struct model_time) models;
    int64_t used_us;
    uint64_t speeds_version;
    UT_hash_handle hh;
};

struct core;

/* NULL if no job of its user and name has completed. */
const struct run_times *run_times_of(struct core *core, const struct job *job);
/* On a model where none has run, it is carried over by speed. 0 if nothing is comparable. */
int64_t run_times_on(const struct run_times *times, const char *model, uint32_t speed);
void run_times_note(struct core *core, const struct job *job, const char *model, int64_t ran_us,
                    int64_t now_us);
void run_times_free(struct core *core);

/* In seconds, for ordering jobs: on the GPUs that it would likely get. 0 if nothing was learned. */
int64_t run_times_typical_s(const struct run_times *learned);
void run_times_restore(struct core *core, struct user *user, uint32_t name_hash,
                       const RunTimes *record);

/*
 * Where the admitted jobs go. Each job in a group holds a provisional spot at all times, and a
 * rearrangement that would leave one of them out is undone: placement costs no job its place.
 */
#pragma once

#include "broker/core/fit/fit.h"

enum {
    MOST_ADMITTED_JOBS = 128
};

struct admitted_job {
    struct job *job;
    struct fit_query query;
    struct allocation allocation;
};

struct admitted_jobs {
    bool avoid_claimed_gpu_types; /* backfill is off */
    struct admitted_job jobs[MOST_ADMITTED_JOBS];
    size_t count;
    unsigned repacks;
};

/* Whether the job could start beside the group as it lies. */
bool placement_has_room(struct admitted_jobs *admitted, const struct fit_query *query);
/* How long it would then take; NEVER_US if it could not. */
int64_t placement_completion_us(struct admitted_jobs *admitted, const struct fit_query *query);
/* Adds the job if all fit together, rearranging the others if that is what it takes. */
bool placement_admit(struct admitted_jobs *admitted, struct job *job,
                     const struct fit_query *query);
/* Maps the group by Min-min on expected completion. */
void placement_optimize(struct admitted_jobs *admitted);

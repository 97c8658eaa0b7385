/*
 * Chooses the nodes of the admitted jobs. Each of them has a provisional allocation at all times. A
 * rearrangement that would leave one without is undone, so placement never costs a job its turn.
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
    struct site_qos counted_in; /* the QoS that counts it until it has a run */
};

struct admitted_jobs {
    bool avoid_claimed_gpu_types; /* set when backfill is off */
    /* Has room for MOST_ADMITTED_JOBS. It lies outside, so that a pass need not zero it. */
    struct admitted_job *jobs;
    size_t count;
    unsigned repacks; /* how often they were rearranged to admit another job */
};

/* Whether the job could start without moving any admitted job. */
bool placement_has_room(struct admitted_jobs *admitted, const struct fit_query *query);
/* Returns how long the job would then take to complete, or NEVER_US if it could not start. */
int64_t placement_completion_us(struct admitted_jobs *admitted, const struct fit_query *query);
/* Adds the job if all fit together, rearranging the others if that is what it takes. */
bool placement_admit(struct admitted_jobs *admitted, struct job *job,
                     const struct fit_query *query);
/* Places the admitted jobs again by Min-min on their expected completion. */
void placement_optimize(struct admitted_jobs *admitted);

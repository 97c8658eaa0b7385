/*
 * Where the admitted jobs go. Each job in a group holds a provisional spot at all times, and a
 * rearrangement that would leave one of them out is undone: placement costs no job its place.
 */
#pragma once

#include "broker/core/fit/fit.h"

enum {
    GROUP_MOST_JOBS = 128
};

struct placing {
    struct job *job;
    struct fit_query query;
    struct allocation allocation;
};

struct group {
    bool avoid_claimed_gpu_types; /* backfill is off */
    struct placing jobs[GROUP_MOST_JOBS];
    size_t count;
    unsigned repacks;
};

/* Whether the job could start beside the group as it lies. */
bool group_has_room(struct group *group, const struct fit_query *query);
/* How long it would then take; NEVER_US if it could not. */
int64_t group_completion_us(struct group *group, const struct fit_query *query);
/* Adds the job if all fit together, rearranging the others if that is what it takes. */
bool group_admit(struct group *group, struct job *job, const struct fit_query *query);
/* Maps the group by Min-min on expected completion. */
void group_place(struct group *group);

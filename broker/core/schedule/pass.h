/* One scheduling pass, and the steps by which it starts jobs and keeps room for others. */
#pragma once

#include "broker/core/model/state.h"
#include "broker/core/schedule/placement.h"

struct pass {
    struct core *core;
    int64_t now_us;
    int64_t next_us; /* when a bar that kept a job waiting runs out */
    enum round round;
    uint64_t round_number; /* within one, room only shrinks */
    struct admitted_jobs admitted;
    /* Jobs that did not fit. They reserve only once a later job could start: mostly none can. */
    VEC(struct fit_query) blocked;
    VEC(struct gpu_group *) held;
    VEC(struct gpu_type *) claimed;
    struct job *shortest; /* of those that predictive backfill could start */
    int64_t shortest_us;
    bool has_lent; /* in the second round, to a job that may have reserved in the first */
};

struct fit_query pass_query(const struct pass *pass, struct job *job);
/* Adds the job to the group, if all fit together. */
bool pass_admit(struct pass *pass, struct job *job, const struct fit_query *query);
void pass_start_admitted(struct pass *pass);
void pass_claim(struct pass *pass, struct gpu_type *gpu_type, const struct fit_query *query);
/* Makes the reservations of the jobs that did not fit. */
void pass_make_holds(struct pass *pass);
/*
 * For a job that has room but chooses to wait. A job of several GPUs may have waited long for that
 * room, so only jobs that end by `until_us` may use it meanwhile. Returns false if it cannot be
 * held.
 */
bool pass_hold_room(struct pass *pass, const struct fit_query *query, int64_t until_us);

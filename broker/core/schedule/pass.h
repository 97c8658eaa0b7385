/* The state of one scheduling pass, and the steps by which it starts jobs and holds room. */
#pragma once

#include "broker/core/model/state.h"
#include "broker/core/schedule/placement.h"

struct pass {
    struct core *core;
    int64_t now_us;
    int64_t next_us; /* the next pass is due by then, as when a node exclusion runs out */
    enum round round;
    uint64_t round_number; /* unique to each round; within a round, room only shrinks */
    struct levels
        levels; /* the QoS levels whose turn it is, for the job that is being considered */
    struct admitted_jobs admitted;
    uint64_t admitted_sites; /* the `site_bits` of all the admitted jobs */
    /*
     * Jobs that did not fit. Their holds are made only if a later job could start, which is rare.
     */
    VEC(struct fit_query) blocked;
    VEC(struct gpu_group *) held;
    VEC(struct gpu_type *) claimed; /* each has a hold already, and gets no second one */
    struct job *shortest;           /* the shortest job that predictive backfill could start */
    int64_t shortest_us;
    struct levels shortest_levels;
    bool has_lent; /* the second round started a job, which may have had a hold in the first */
};

/* Builds the job's query for the present round and levels. */
struct fit_query pass_query(const struct pass *pass, struct job *job);
/* Begins the turn of the job that queue_first gave, and builds its query. */
struct fit_query pass_begin_turn(struct pass *pass, struct job *job);
/* Admits the job if it fits beside those admitted so far. Its node is not final yet. */
bool pass_admit(struct pass *pass, struct job *job, const struct fit_query *query);
/* Gives the admitted jobs their final places, and starts them. */
void pass_start_admitted(struct pass *pass);
/* Makes the backfill holds of the blocked jobs. With backfill off, it claims their GPU types. */
void pass_make_holds(struct pass *pass);
/*
 * Holds the room of a job that could start but chooses to wait. A job of several GPUs may have
 * waited long for it, so only jobs that end by `until_us` may use it meanwhile. A smaller job needs
 * no hold. Returns false if the room cannot be held.
 */
bool pass_hold_room(struct pass *pass, const struct fit_query *query, int64_t until_us);

/* Whether and where a request fits: now, around the reservations, or ever. */
#pragma once

#include "base/error.h"
#include "broker/core/model/job.h"

/* A site's own users come first: while any of them waits, its nodes are lent only in a second
 * round. */
enum round {
    ROUND_ANY,
    ROUND_FIRST,
    ROUND_SECOND
};

/* For how many of a node's unused GPUs a job leaves cores and memory. See headroom.h. */
enum headroom {
    HEADROOM_NONE,
    HEADROOM_ONE_GPU, /* until one of the node's GPUs has a job, and only where it fits beside it */
    HEADROOM_ALL_GPUS
};

/* A job as the scheduler tries it. Its demand must be resolved. */
struct ask {
    const struct demand *demand;
    const struct user *barred; /* whose bars apply, or NULL */
    int64_t now_us;
    int64_t predicted_us;    /* its run time, where backfill goes by that; else 0 */
    const struct user *user; /* NULL overlooks the bookings, loans and directories */
    const struct rules *rules;
    bool only_free;   /* its account has no money */
    bool has_booking; /* one holds for its user now */
    bool only_firm_bars;
    enum round round;
    const struct run_times *learned; /* or NULL */
    struct bank *only_bank;          /* where a plan has put it, or NULL */
    const struct job *yields_to;     /* a larger job of its user, under a limit on GPUs; or NULL */
    enum headroom headroom;
    int64_t waits_since_us; /* its submission, or the last start of a job that asks for the same */
};

struct spot {
    struct bank *bank;
    struct amount amount;
};

/* When it must have ended if it started now in this bank, or NEVER_US; and when it is expected to.
 */
int64_t ask_limit_us(const struct ask *ask, const struct bank *bank);
int64_t ask_expected_end_us(const struct ask *ask, const struct bank *bank);
bool ask_allows(const struct ask *ask, const struct bank *bank);
/* Whether only other jobs can be in the way there. */
bool ask_can_await(const struct ask *ask, const struct bank *bank);
/* What it must leave there for bookings and as headroom, if it starts then. For `growth`, see
 * headroom.h. */
struct amount ask_must_leave(const struct ask *ask, const struct bank *bank, int64_t start_us,
                             struct amount growth);
/* What is free there now, less that. */
struct amount ask_free(const struct ask *ask, const struct bank *bank);
/* What it could take there now, around the reservations and bookings. */
struct amount ask_room(const struct ask *ask, const struct bank *bank);
/* The tightest bank of the pool, among those that would delay it least, where the job can start
 * now and delay no reservation. */
bool fit_now(const struct ask *ask, const struct pool *pool, struct spot *spot);
/* Take a spot from what is free and from what the reservations leave spare, or give it back. */
void spot_take(const struct ask *ask, const struct spot *spot);
void spot_return(const struct ask *ask, const struct spot *spot);
/* Whether some node could hold the job if it had no jobs: at its best, or as it is now. */
bool fit_ever(const struct ask *ask, bool as_it_is);
/* Says why none could, and what is the largest request that would fit. */
void fit_explain(const struct cluster *cluster, const struct demand *demand, struct error *error);

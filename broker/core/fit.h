/* Whether and where a request fits: now, around the reservations, or ever. */
#pragma once

#include "base/error.h"
#include "broker/core/job.h"

/* A job as the scheduler tries it. Its demand must be resolved. */
struct ask {
    const struct demand *demand;
    const struct user *barred; /* whose bars apply, or NULL */
    int64_t end_us;            /* if it started now, or NEVER_US */
};

struct spot {
    struct bank *bank;
    struct amount amount;
};

bool ask_allows(const struct ask *ask, const struct bank *bank);
/* Whether only other jobs can be in the way there. */
bool ask_can_await(const struct ask *ask, const struct bank *bank);
/* The tightest bank of the pool where the job can start now and delay no reservation. */
bool fit_now(const struct ask *ask, const struct pool *pool, struct spot *spot);
/* Take a spot from what is free and from what the reservations leave spare, or give it back. */
void spot_take(const struct ask *ask, const struct spot *spot);
void spot_return(const struct ask *ask, const struct spot *spot);
/* Whether some node could hold the job if it had no jobs: at its best, or as it is now. */
bool fit_ever(const struct ask *ask, bool as_it_is);
/* Says why none could, and what is the largest request that would fit. */
void fit_explain(const struct cluster *cluster, const struct demand *demand, struct error *error);

/*
 * Sites, and what they lend each other. A job may run at its user's own site, and needs a loan to
 * run at any other.
 */
#pragma once

#include "base/arena.h"
#include "base/text.h"
#include "broker/core/model/rules.h"
#include "proto/model/loan.h"

struct loan {
    const struct site *borrower;
    const Loan *terms;
    struct opening opening; /* whether it is open and until when, as of the last pass */
};

struct site {
    char name[NAME_MAX_BYTES + 1];
    const struct rules *rules; /* those that hold on its nodes; never NULL */
    VEC(struct loan) loans;    /* what it lends */
    struct arena arena;        /* owns the loans' terms */
    uint64_t waiting;          /* how many jobs of its own users are waiting */
    bool has_own_waiting; /* it lends, and its own users had jobs waiting when this pass began */
    /* Its workers last measured these on their connections to the broker. They are 0 if unknown. */
    int64_t round_trip_us, bytes_per_s;
};

struct sites {
    VEC(struct site *) all;
    const struct rules *shared_rules; /* every site has these, until one is given its own */
    int64_t loans_reviewed_us;        /* when the openings were last worked out */
};

/* Returns NULL if there is no site of that name. */
struct site *sites_find(const struct sites *sites, const char *name);
/* Creates the site if need be. */
struct site *sites_get(struct sites *sites, const char *name);
/* Returns NULL if the lender does not trust the borrower. */
const struct loan *site_loan(const struct site *lender, const struct site *borrower);
void sites_free(struct sites *sites);

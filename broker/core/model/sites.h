/*
 * Sites, and what they lend each other. A job is at home on its user's site, and abroad on any
 * other, where it needs a loan.
 */
#pragma once

#include "base/arena.h"
#include "base/text.h"
#include "proto/model/loan.h"

struct loan {
    const struct site *borrower;
    const Loan *terms;
    struct opening opening; /* as of the last pass */
};

struct site {
    char name[NAME_MAX_BYTES + 1];
    VEC(struct loan) loans;
    struct arena arena; /* their terms */
    uint64_t waiting;   /* jobs of its own users */
    bool is_wanted;     /* some of them waited when this pass began */
    /* Of its link to the broker, as its workers last measured; 0 if unknown. */
    int64_t round_trip_us, bytes_per_s;
};

struct sites {
    VEC(struct site *) all;
    int64_t loans_reviewed_us; /* when the openings were last worked out */
};

/* Creates it if need be. */
struct site *sites_get(struct sites *sites, const char *name);
/* NULL if the lender does not trust the borrower. */
const struct loan *site_loan(const struct site *lender, const struct site *borrower);
void sites_free(struct sites *sites);

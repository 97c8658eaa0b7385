/*
 * Sites, and what they lend each other. A job may run at its user's own site, and needs a loan to
 * run at any other. Wherever it runs, it is under the rules of that site alone.
 */
#pragma once

#include "base/arena.h"
#include "base/text.h"
#include "broker/core/model/amount.h"
#include "broker/core/model/rules.h"
#include "proto/model/loan.h"
#include "proto/model/names.h"

struct loan {
    const struct site *borrower;
    const Loan *terms;
    struct opening opening; /* whether it is open and until when, as of the last pass */
};

struct site {
    char name[NAME_MAX_BYTES + 1];
    const char *first_site;                          /* points to that of its struct sites */
    const struct rules *rules;                       /* those that hold on its nodes; never NULL */
    uint64_t rules_version;                          /* changes with `rules` */
    uint32_t number;                                 /* its index in sites->all */
    bool has_levels;                                 /* some QoS of its rules has a level above 0 */
    struct amount partition_totals[MOST_PARTITIONS]; /* the GPUs and cores of each partition */
    VEC(struct loan) loans;                          /* what it lends */
    struct arena arena;                              /* owns the loans' terms */
    uint64_t waiting;     /* how many jobs of its own users are waiting, and may run here */
    bool has_own_waiting; /* it lends, and its own users had jobs waiting when this pass began */
    /* Its workers last measured these on their connections to the broker. They are 0 if unknown. */
    int64_t round_trip_us, bytes_per_s;
};

struct sites {
    VEC(struct site *) all;
    char first_site[NAME_MAX_BYTES + 1]; /* see core_set_first_site */
    int64_t loans_reviewed_us;           /* when the openings were last worked out */
};

struct rule_kinds {
    bool has_partitions, has_qos, has_groups;
};

/* In a grid of over 64 sites, several share a bit, so only a clear bit says anything for certain.
 */
static inline uint64_t site_bit(const struct site *site)
{
    return UINT64_C(1) << site->number % 64;
}

/* Returns NULL if there is no site of that name. */
struct site *sites_find(const struct sites *sites, const char *name);
/* Creates the site if need be. */
struct site *sites_get(struct sites *sites, const char *name);
/* Returns NULL if the lender does not trust the borrower. */
const struct loan *site_loan(const struct site *lender, const struct site *borrower);
/* Returns what the rules of at least one of these sites have. No names stand for all sites. */
struct rule_kinds sites_rule_kinds(const struct sites *sites, char *const *names, size_t count);
/* Returns " at site NAME", to say whose rule is meant, or "" if the grid has no other site. */
const char *sites_at(const struct sites *sites, const struct site *site, struct arena *arena);
/*
 * Returns a full name as the site's people would type it. A text about a job or a request is for
 * its user's site, which is the request's `origin`. For a site of NULL the name stays as it is.
 */
struct name_text site_spells(const struct site *site, const char *full_name);
struct naming site_naming(const struct site *site);
void sites_free(struct sites *sites);

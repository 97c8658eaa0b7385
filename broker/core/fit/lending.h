/* Whether a job may run on another site's nodes, under the loan that site has made to its own. */
#pragma once

#include "broker/core/fit/fit_query.h"
#include "broker/core/model/state.h"

enum denial {
    DENIAL_NONE,
    DENIAL_UNTRUSTED,       /* the lender has no loan for the job's site */
    DENIAL_USER,            /* the loan does not cover this user */
    DENIAL_GPUS,            /* the loan covers other nodes, another model or fewer GPUs */
    DENIAL_NOT_PREEMPTIBLE, /* the loan is for preemptible jobs only */
    DENIAL_CLOSED,          /* the loan's hours have not begun */
    DENIAL_TOO_LONG,        /* the job could outlast the loan's hours */
    DENIAL_OTHER_TURN,      /* the query's `round`, `levels` or `only_site` leaves the site out */
    DENIAL_NO_SANDBOX,      /* the node cannot isolate other sites' jobs */
};

/* Returns what denies the job all of a candidate's nodes. A query without a user ignores loans. */
enum denial lending_denies_candidate(const struct fit_query *query,
                                     const struct candidate *candidate);
/* Also makes the tests that depend on the node. */
enum denial lending_denies_group(const struct fit_query *query, const struct gpu_group *group);
/* Returns how many more of this node's GPUs the loan lets the job's site use. */
int64_t lending_gpus_left(const struct fit_query *query, const struct gpu_group *group);
/* Whether a site's jobs are tried on a lender's nodes only in the second round. */
bool lending_comes_second(const struct site *borrower, const struct site *lender);
/* Notes which lenders have waiting jobs of their own. `also`, unless NULL, is counted as one. */
void lending_note_own_waiting(struct core *core, const struct site *also);

/* Replaces all the loans of a site. */
void lending_set_loans(struct core *core, const char *lender, Loan *const *loans, size_t count);

/* What keeps a job off another site's nodes, and when a lender takes them back. */
#pragma once

#include "broker/core/fit/fit_query.h"
#include "broker/core/model/state.h"

enum denial {
    DENIAL_NONE,
    DENIAL_UNTRUSTED,
    DENIAL_USER,
    DENIAL_GPUS, /* not these, or not so many */
    DENIAL_NOT_PREEMPTIBLE,
    DENIAL_CLOSED,
    DENIAL_TOO_LONG,
    DENIAL_OTHER_ROUND,
    DENIAL_NO_SANDBOX,
};

/* For all of an offer's nodes, and for one of them. An ask without a user meets none. */
enum denial lending_denies_candidate(const struct fit_query *query,
                                     const struct candidate *candidate);
enum denial lending_denies_group(const struct fit_query *query, const struct gpu_group *group);
/* How many more of the node's GPUs the job's site may have. */
int64_t lending_gpus_left(const struct fit_query *query, const struct gpu_group *group);
/* Whether a site's jobs are tried on a lender's nodes only in the second round. */
bool lending_comes_second(const struct site *borrower, const struct site *lender);
/* Notes which lenders have waiting jobs of their own. `also` counts as one that has, or is NULL. */
void lending_note_wanted(struct core *core, const struct site *also);

void lending_set_loans(struct core *core, const char *lender, Loan *const *loans, size_t count);

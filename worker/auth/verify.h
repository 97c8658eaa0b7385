/* Whether to run what the broker sent. Nothing in an assignment is believed without its proof. */
#pragma once

#include "proto/auth/site_policy.h"
#include "proto/model/job_spec.h"
#include "proto/wire.pb-c.h"
#include "worker/auth/accounts.h"

enum {
    VERIFIER_CACHE_SIZE = 32
};

/* A user whose certificate held. Further tasks of the last request need no verification. */
struct verified_user {
    struct hash certificate, last_request;
    int64_t until_us; /* accounts change, so it does not last */
    struct arena arena;
    struct grid_user user;
    struct account account;
    blob credential;             /* packed: see delegated_key_appoint */
    bool last_had_delegated_key; /* the last request */
};

struct verifier {
    const struct member *worker;
    struct account_rules rules;
    struct kept_site_policy site_policy;
    struct verified_user cache[VERIFIER_CACHE_SIZE];
};

/* Good until the next verifier_check_assignment. */
struct verified_job {
    const JobSpec *spec;
    const JobContext *context;
    const Claim *user;
    const struct account *account;
    bool in_batch;
    const Loan *loan;     /* NULL for a user of the worker's own site */
    bool has_environment; /* its submitter's, which no portable job gets and no other site sees */
    blob credential;
    blob requeue_id; /* empty unless its user has asked, in a way that holds here, to rerun it */
};

/* END_REASON_NONE if the job may run; otherwise how it ends, with the cause in `error`. */
EndReason verifier_check_assignment(struct verifier *verifier, struct arena *arena,
                                    const Assignment *assignment, struct verified_job *out,
                                    struct error *error);
/* Whether a borrower's job may start now, beside the GPUs that its site has here already. */
bool verifier_check_loan(const struct verified_job *job, const Assignment *assignment,
                         size_t borrowed_gpus, struct error *error);
/* Takes a newer charter of the worker's site. */
void verifier_update_site_policy(struct verifier *verifier, const char *state,
                                 const SignedSitePolicy *sealed);
/* Turns the broker's question into its answer. */
void verifier_answer_account_check(struct verifier *verifier, AccountCheck *check);
void verifier_free(struct verifier *verifier);

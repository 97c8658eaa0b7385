/*
 * This folder decides whether the worker may run a job, and under which local account. The broker
 * is not trusted: the user's certificate and signature are verified here against the site's own
 * policy. accounts.h then chooses the account.
 *
 * This folder may use base, proto, store and worker/{ipc,cgroup,sandbox,node}.
 */
#pragma once

#include "proto/auth/site_policy.h"
#include "proto/model/job_spec.h"
#include "proto/wire.pb-c.h"
#include "worker/auth/accounts.h"

enum {
    VERIFIER_CACHE_SIZE = 32
};

/* What the jobs of one submission share. An array or batch thus pays once for checking all this. */
struct verified_submission {
    struct arena arena;
    struct hash id;
    bool has_delegated_key; /* A job, and not the user, signed it. */
    blob packed_context;
    const JobRequest *request;
    const SubmissionKeys *keys; /* NULL if it is not sealed */
    const JobContext *context;  /* unsealed; NULL until all of the checks have passed */
    /* An array has one spec for all of its tasks, so that is kept too. */
    blob packed_spec;
    const JobSpec *spec; /* unsealed; NULL unless the submission is an array */
};

/* A cache entry for a user whose certificate is valid. */
struct verified_user {
    struct hash certificate;
    int64_t until_us; /* The entry expires, since accounts can change. */
    struct arena arena;
    struct grid_user user;
    struct account account;
    blob credential;          /* a packed JobCredential; see delegation_issue */
    const Keyring *pair_keys; /* those in the credential */
    struct verified_submission last;
};

struct verifier {
    const struct member *worker;
    struct account_rules rules;
    struct kept_site_policy site_policy;
    struct verified_user cache[VERIFIER_CACHE_SIZE];
};

/* What verifier_check_assignment found. It is valid until the next call, and while the arena is. */
struct verified_job {
    const JobSpec *spec;
    const JobContext *context;
    const Claim *user;
    const struct account *account;
    bool in_batch;
    const Loan *loan; /* NULL for a user of the worker's own site */
    /* It gets its submitter's variables: it is not portable, and was submitted at this site. */
    bool has_environment;
    blob key; /* seals its logs and outputs; empty if its user did not seal the job */
    blob credential;
    /* A borrower's own site. The jobs that this one submits are sealed to that too. */
    const Recipient *home;
    blob requeue_id; /* empty unless a valid, signed request asks to run the job again */
};

/* Returns END_REASON_NONE if the job may run, or else the reason, with its text in `error`. */
EndReason verifier_check_assignment(struct verifier *verifier, struct arena *arena,
                                    const Assignment *assignment, struct verified_job *out,
                                    struct error *error);
/*
 * Checks that the loan lets another site's job start now. `borrowed_gpus` counts the GPUs that the
 * jobs of that site already have on this node.
 */
bool verifier_check_loan(const struct verified_job *job, const Assignment *assignment,
                         size_t borrowed_gpus, struct error *error);
/* Adopts and saves the site's policy, if it is validly signed and newer than the present one. */
void verifier_update_site_policy(struct verifier *verifier, const char *state,
                                 const SignedSitePolicy *signed_policy);
/* Empties the cache of users. Call it when the worker's keyring has changed. */
void verifier_forget_users(struct verifier *verifier);
/* Turns the broker's question, whether a user would get an account here, into its answer. */
void verifier_answer_account_check(struct verifier *verifier, AccountCheck *check);
/* Forgets what held only in the grid that the worker has just left. */
void verifier_change_grid(struct verifier *verifier);
void verifier_free(struct verifier *verifier);

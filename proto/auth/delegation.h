/*
 * How a job acts for its user, whose own key never leaves that user's machine.
 *
 * The job's worker certifies a delegated key for the user, which only the workers of the same site
 * accept. The broker accepts that key only on a connection that has shown the ticket of an attempt
 * that is still running.
 */
#pragma once

#include "proto/auth/member.h"
#include "proto/job.pb-c.h"

/* Returns the pair keys that the credentials of this user's jobs hold. */
Keyring *delegation_pair_keys(struct arena *arena, const Keyring *site, const Claim *user);
/* Returns a JobCredential with the parts that are the same for all of a user's jobs on a worker. */
JobCredential *delegation_issue(struct arena *arena, const struct member *worker,
                                const Certificate *user, const Claim *user_claim);

/* The user, grid and site for which a delegated key must have been issued. */
struct signing {
    blob user_key, broker_key, site_key;
};

/*
 * Returns the public key that signs for the user, which is the user's own if `delegated_key` is
 * NULL. Otherwise it verifies the delegation, sets `*worker` to its issuer, and returns the
 * delegated key, or NULL if the delegation does not match `signing`.
 */
const uint8_t *delegation_signing_key(struct arena *arena, const DelegatedKey *delegated_key,
                                      struct signing signing, struct identity *worker,
                                      struct error *error);

/*
 * Returns whether a job may submit this spec. It may not start a service, which would receive its
 * user's tasks, nor send files, since those are stored under the user's own key.
 */
bool delegation_may_submit(const JobSpec *spec, bool has_manifest, struct error *error);

/* Signs a request to run a job once more. */
Requeue *requeue_sign(struct arena *arena, const struct keys *keys, blob broker_key,
                      uint64_t job_id);
/* Returns the id of the job to requeue, or 0 unless `signer` signed the request for this grid. */
uint64_t requeue_job_id(struct arena *arena, const Requeue *requeue, const uint8_t *signer,
                        blob broker_key);

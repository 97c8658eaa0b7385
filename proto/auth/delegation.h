/*
 * How a job acts for its user, whose key stays at home. Its worker certifies a deputy key for that
 * user, which only the workers of the same site believe. The broker hears the deputy only on a
 * connection that has shown the ticket of an attempt that still runs.
 */
#pragma once

#include "proto/auth/certificate.h"
#include "proto/job.pb-c.h"

/* The parts of a JobCredential that are the same for all of a user's jobs on a worker. */
JobCredential *delegation_issue(struct arena *arena, const struct keys *worker_keys,
                                const Membership *worker, const Certificate *user, blob user_key);

/* Whose signature is looked for, and in which grid and site. */
struct signing {
    blob user_key, broker_key, site_key;
};

/*
 * The key that signs for the user: their own if `deputy` is NULL, or else the one that it
 * certifies, whose worker is then set. NULL if the deputy is not that user's at that site.
 */
const uint8_t *delegation_signing_key(struct arena *arena, const DelegatedKey *delegated_key,
                                      struct signing signing, struct identity *worker,
                                      struct error *error);

/* A service would take its user's tasks, and files are kept under the user's own key. */
bool delegation_may_submit(const JobSpec *spec, bool has_manifest, struct error *error);

Requeue *requeue_sign(struct arena *arena, const struct keys *keys, blob broker_key,
                      uint64_t job_id);
/* The id of the job that `signer` has asked to run again; 0 if it has not. */
uint64_t requeue_job_id(struct arena *arena, const Requeue *requeue, const uint8_t *signer,
                        blob broker_key);

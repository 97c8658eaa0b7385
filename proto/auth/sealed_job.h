/*
 * Seals the parts of a submission that scheduling does not need, and unseals them again.
 *
 * The user's signature covers the sealed bytes, so a site that knows the keys still cannot alter a
 * job. A job's key also seals its logs and its outputs.
 */
#pragma once

#include "proto/auth/sealing.h"
#include "proto/job.pb-c.h"

enum {
    SUBMISSION_MOST_JOB_KEYS = 256
};

/*
 * Returns the spec as the broker may see it. `directory_key` is a secret of the user that does not
 * change, so that the broker can tell when two jobs have the same directory, but cannot guess it.
 */
JobSpec spec_seal(struct arena *arena, const JobSpec *spec, const uint8_t *job_key,
                  const uint8_t *directory_key);
JobContext context_seal(struct arena *arena, const JobContext *context, const SubmissionKeys *keys,
                        const uint8_t *directory_key);
/* `key` is the recipient's pair key, or else a home key. */
void recipient_set_keys(struct arena *arena, Recipient *recipient, const uint8_t *key,
                        const SubmissionKeys *keys);

/* Returns the recipient with this site key, or NULL. */
const Recipient *request_recipient(const JobRequest *request, blob site_key);
/* Returns the keys of the first recipient that the unsealer can stand for, or NULL. */
const SubmissionKeys *request_unseal_keys(struct arena *arena, const JobRequest *request,
                                          const Claim *user, struct unsealer unsealer);

/*
 * A job that runs at another site than its user's must not hold the pair key of the user's site. It
 * seals its submissions to that site with a home key, which is derived from that pair key for the
 * one site where it runs. Only a site that the user has allowed a job has such a key, so the key
 * also shows a reader that the broker has not made up the site and the submission.
 */
Recipient *recipient_home_for(struct arena *arena, const struct keys *user, const Recipient *home,
                              const PairKey *pair_key, const char *site);
/* Whether the user has made a home key for the site where the request claims to come from. */
bool request_has_consent(struct arena *arena, const JobRequest *request, const Claim *user);
/* Takes a request that has consent. Returns NULL unless it is sealed with that home key. */
const SubmissionKeys *request_unseal_home_keys(struct arena *arena, const JobRequest *request,
                                               const Claim *user, struct unsealer unsealer);

/* Returns the key of this spec's jobs, or NULL if it is not among these keys. */
const uint8_t *spec_job_key(const JobSpec *spec, const SubmissionKeys *keys);
/* These return the message as it was before it was sealed, having validated it, or else NULL. */
JobSpec *spec_unseal(struct arena *arena, const JobSpec *spec, const SubmissionKeys *keys,
                     struct error *error);
/* The environment is left out unless both it and its key are there. */
JobContext *context_unseal(struct arena *arena, const JobContext *context,
                           const SubmissionKeys *keys, struct error *error);

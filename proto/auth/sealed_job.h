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
/*
 * Sets the recipient's `keys`, with the pair key, or in a sealed box if that is NULL. Returns false
 * if the recipient's sealing key is invalid.
 */
bool recipient_set_keys(struct arena *arena, Recipient *recipient, const PairKey *pair_key,
                        const SubmissionKeys *keys);

/* Returns the recipient with this site key, or NULL. */
const Recipient *request_recipient(const JobRequest *request, blob site_key);
/* Returns the keys of the first recipient that the unsealer can stand for, or NULL. */
const SubmissionKeys *request_unseal_keys(struct arena *arena, const JobRequest *request,
                                          const Claim *user, struct unsealer unsealer);
/* Returns the key of this spec's jobs, or NULL if it is not among these keys. */
const uint8_t *spec_job_key(const JobSpec *spec, const SubmissionKeys *keys);
/* These return the message as it was before it was sealed, having validated it, or else NULL. */
JobSpec *spec_unseal(struct arena *arena, const JobSpec *spec, const SubmissionKeys *keys,
                     struct error *error);
/* The environment is left out unless both it and its key are there. */
JobContext *context_unseal(struct arena *arena, const JobContext *context,
                           const SubmissionKeys *keys, struct error *error);

/*
 * Checks and unseals a job that the broker has sent back to a client. All that the client then
 * believes about the job's results rests on this, and not on the broker's word.
 */
#pragma once

#include "tools/client/client.h"

struct signed_job {
    uint64_t id;
    const JobRequest *request;
    struct hash request_id;
    uint32_t position; /* in its array or batch; with `request_id` this identifies the job */
    struct identity user;
    bool is_own; /* it is the client's user's, and not only one that an operator may read */
    const JobSpec *spec;
    const JobContext *context;  /* NULL if the broker was not asked for it */
    const uint8_t *key;         /* seals its logs and outputs; NULL if its user did not seal it */
    const SubmissionKeys *keys; /* those of its whole submission; NULL like `key` */
    const struct client *client;
    /*
     * Says why the broker may have made the job up, or is NULL. Without a signature, the job has
     * only its `id` besides. An honest broker has such jobs from gpool 0.1.0, or after a site's
     * key was replaced, so their results can be read, but are never taken as a success.
     */
    const char *doubt;
};

/*
 * Fails unless the client's user signed the job, with this key or an earlier one, or one of their
 * jobs did. For an operator, it may be the job of any user of the site. `proof` may be NULL.
 * The caller must also heed the job's `doubt`.
 */
bool signed_job_open(const struct client *client, struct arena *arena, const Assignment *proof,
                     struct signed_job *job, struct error *error);
/* Fails if the job has a `doubt`. */
bool signed_job_is_proven(const struct signed_job *job, struct error *error);
/* Fails unless this is the job that was asked for. The id of an array means its first job. */
bool signed_job_is(const struct signed_job *job, const JobRef *ref, struct error *error);
/* Returns the worker's site, or NULL unless it is a worker at one of the job's recipients. */
const Recipient *signed_job_worker_site(const struct signed_job *job, struct arena *arena,
                                        const Certificate *certificate, struct identity *worker,
                                        struct error *error);
/* Fails unless the certificate is that of a worker at a site which the sealed job allows. */
bool signed_job_check_worker(const struct signed_job *job, struct arena *arena,
                             const Certificate *certificate, struct identity *worker,
                             struct error *error);

/*
 * Submissions in the store. They are kept as the bytes that their users signed, so that a worker
 * can verify them.
 */
#pragma once

#include "broker/db/db.h"
#include "proto/auth/merkle.h"

struct stored_submission {
    uint64_t id;
    SubmissionRecord *record;
};

void submission_save(struct store *store, uint64_t id, const SubmissionRecord *record,
                     const Submission *submission, const struct merkle_tree *tree);
/* Finds the submission that a job belongs to. Returns false if the job is unknown or pruned. */
bool submission_of_job(struct store *store, struct arena *arena, uint64_t job_id,
                       struct stored_submission *out);
/* Returns the id under which a job's spec is stored. All tasks of an array share one spec. */
uint64_t submission_spec_id(const struct stored_submission *submission, uint64_t job_id);
/* Returns the submission's user, with the key that they had when they signed it. */
Principal *submission_signer(struct store *store, struct arena *arena,
                             const struct stored_submission *submission);
JobSpec *submission_spec(struct store *store, struct arena *arena,
                         const struct stored_submission *submission, uint64_t job_id);
/* Gives a job's packed spec, and its path in the Merkle tree. */
void submission_signed_spec(struct store *store, struct arena *arena,
                            const struct stored_submission *submission, uint64_t job_id, blob *spec,
                            blob *proof);
/* Returns the job as its user signed it, but without its context. It is NULL for a pruned job. */
Assignment *submission_signed_job(struct store *store, struct arena *arena, uint64_t job_id);
/* Builds the message from which a worker of `site` verifies and runs the job. */
Assignment *submission_assignment(struct store *store, struct arena *arena, uint64_t job_id,
                                  const JobRecord *record, const char *site);

/*
 * These remove the records of one job, and the records that a submission's jobs share. The entry in
 * TABLE_REQUESTS stays, so that sending the same request again never makes a new job.
 */
void submission_delete_job(struct store *store, const struct stored_submission *submission,
                           uint64_t job_id);
void submission_delete_shared(struct store *store, const struct stored_submission *submission);

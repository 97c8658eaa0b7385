/* Submissions as they are stored: in the bytes that their users signed. */
#pragma once

#include "broker/db/db.h"
#include "proto/auth/merkle.h"
#include "store/internal.h"

struct stored_submission {
    uint64_t id;
    SubmissionRecord *record;
};

void submission_save(struct store *store, uint64_t id, const SubmissionRecord *record,
                     const Submission *submission, const struct merkle_tree *tree);
/* The submission that a job belongs to. False if there is no such job. */
bool submission_of_job(struct store *store, struct arena *arena, uint64_t job_id,
                       struct stored_submission *out);
/* The id under which a job's spec is kept: an array's tasks share one. */
uint64_t submission_spec_id(const struct stored_submission *submission, uint64_t job_id);
/* Its user, with the key that they had then. */
Principal *submission_signer(struct store *store, struct arena *arena,
                             const struct stored_submission *submission);
JobSpec *submission_spec(struct store *store, struct arena *arena,
                         const struct stored_submission *submission, uint64_t job_id);
/* All that a worker of this site needs to check and run the job. */
Assignment *submission_assignment(struct store *store, struct arena *arena, uint64_t job_id,
                                  const JobRecord *record, const char *site);

/*
 * Remove a submission's records: those of each job, and then those that its jobs share. Its receipt
 * stays, so that the same request is never a new job.
 */
void submission_delete_job(struct store *store, const struct stored_submission *submission,
                           uint64_t job_id);
void submission_delete_shared(struct store *store, const struct stored_submission *submission);

/*
 * The signed form of the jobs that a restored broker has learned from their nodes. Each such job is
 * a submission of its own. The part that the jobs of one signed request share is stored only once,
 * as a packed Assignment, and stays until the last of them is pruned.
 */
#pragma once

#include "broker/db/db.h"

/* Returns the report's `submission`, or else the one saved for its request, or else NULL. */
const Assignment *reported_submission_of(struct store *store, struct arena *arena,
                                         const AttemptReport *report);
/* Saves the report's `submission`, unless that is malformed. */
void reported_submission_save(struct store *store, struct arena *arena,
                              const AttemptReport *report);
/* Notes in `record`, which is about to be saved, where the report's job has its signed form. */
void reported_job_add(struct store *store, const AttemptReport *report, SubmissionRecord *record);
/* Puts the job's signed form into the assignment. It does nothing for any other kind of job. */
void reported_job_load(struct store *store, struct arena *arena, const SubmissionRecord *record,
                       Assignment *assignment);
/*
 * Sets `is_proven` in a record that has been through reported_job_add, if the user signed the job
 * as it is reported, allowed it at this site, and has no other job with that signature. A job that
 * another job submitted is never proven, since the site's own worker vouched for its key.
 */
void reported_job_prove(struct store *store, const AttemptReport *report, const Principal *user,
                        const char *site, blob broker_key, SubmissionRecord *record);
void reported_job_delete(struct store *store, uint64_t job_id, const SubmissionRecord *record);

/* Fills in the parts of a job that only its user and their operators may read. */
#pragma once

#include "tools/client/signed_job.h"

/*
 * Takes the reply to `show` for this job, and sets its fields from `argv` to `spec`. They come from
 * what the user signed, so it fails if the broker has altered the job or sent another one.
 */
bool job_details_unseal(const struct client *client, struct arena *arena, const JobRef *ref,
                        JobInfo *info, struct signed_job *job, struct error *error);

/* Waiting for jobs to end, for `gpool wait` and `gpool submit --wait`. */
#pragma once

#include "tools/submit/context.h"

/*
 * Waits until a job, array or batch has ended or can never start; with NULL, all of the user's
 * jobs. Says on standard error what holds them up meanwhile. NULL on failure.
 */
const Waited *await_jobs(struct context *context, JobRef *ref);
/* Says on standard error why a job of such a wait did not complete. */
void await_log_failure(const JobInfo *job);

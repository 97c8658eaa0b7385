/* Waits for jobs to end, for `gpool wait` and `gpool submit --wait`. */
#pragma once

#include "tools/submit/context.h"

/*
 * Waits until a job, array or batch has ended or can never start. If `ref` is NULL, it waits for
 * all of the user's jobs. Meanwhile it prints the broker's notices of what holds them up. Returns
 * NULL on failure, which includes an end that no node has signed; see tools/client/endings.h.
 */
const Waited *await_jobs(struct context *context, JobRef *ref);
/* Says on standard error why one of the failures from await_jobs did not complete. */
void await_log_failure(const JobInfo *job);

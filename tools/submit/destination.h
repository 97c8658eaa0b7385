/* Tells the user of `gpool run` where a job went that may leave their site. */
#pragma once

#include "tools/submit/context.h"

/*
 * Waits until the job has left the queue, and names its node. Returns the job as it was then, or
 * NULL if the wait was interrupted or the broker did not answer.
 */
const JobInfo *destination_await(struct context *context, JobRef *ref);
/* Names the job's node, unless it has none or `told` (which may be NULL) had the same one. */
void destination_mention(const JobInfo *job, const JobInfo *told);

/* Tells the user of `gpool run` which node and site a job went to, if it may leave their site. */
#pragma once

#include "tools/submit/context.h"

/*
 * Waits until the job has left the queue, and prints its node. Returns the job as it was then, or
 * NULL if the wait was interrupted or the broker did not answer.
 */
const JobInfo *destination_await(struct context *context, JobRef *ref);
/* Prints the job's node, unless it has none or is the node of `told`, which may be NULL. */
void destination_mention(const JobInfo *job, const JobInfo *told);

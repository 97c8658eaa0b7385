/* Gives a job its submitter's limits and an ordinary priority, however the worker was started. */
#pragma once

#include "worker/libexec/supervisor/job.h"

/* Call it once, before the supervisor starts a thread. Its jobs inherit the result. */
void inheritance_prepare(void);
/* Call it in a job's new process, before that changes its account. It is safe after vfork. */
void inheritance_apply(const struct soft_limits *limits);
/* Makes the job's TMPDIR if it is missing, or else uses /tmp. Call it under the job's account. */
void inheritance_check_tmpdir(struct job *job, struct error *warning);

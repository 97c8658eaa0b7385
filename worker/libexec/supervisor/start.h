/* Sets a job up (cgroup, sandbox, account, directory and files), and undoes that at its end. */
#pragma once

#include "worker/libexec/supervisor/job.h"

/* Takes on the job's account and starts its command. On failure the job's report says why. */
bool job_start(struct job *job);
/* Undoes job_start, however far that got. */
void job_clean_up(struct job *job);

/* Telling a job that it has met a limit of its cell, or one of its node. */
#pragma once

#include "worker/libexec/supervisor/job.h"

/* Concludes the job if the kernel has killed one of its processes for want of memory. */
bool limits_check_memory(struct job *job);
/* The same for a job that has no memory cgroup, when its first process has died of SIGKILL. */
void limits_explain_kill(struct job *job);
/* Says so in the job's output, the first time that it could not start a process. */
void limits_check_processes(struct job *job);
/* At its end: adds that to the reason of a job that has failed. */
void limits_mention_processes(struct job *job);

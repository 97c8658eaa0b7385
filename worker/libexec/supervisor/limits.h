/* Notices that a job has met a limit of its cgroup or its node, and tells its user. */
#pragma once

#include "worker/libexec/supervisor/job.h"

/* If the OOM killer has killed one of the job's processes, records that end and returns true. */
bool limits_check_memory(struct job *job);
/* Call it when SIGKILL ended the first process. Finds an OOM kill without a memory cgroup. */
void limits_explain_kill(struct job *job);
/* Adds a note to the job's output the first time that the process limit refuses a fork. */
void limits_check_processes(struct job *job);
/* At the end of a job that has failed, adds to its reason that it met the process limit. */
void limits_mention_processes(struct job *job);

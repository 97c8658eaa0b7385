/* Starts a job's processes: in its cgroup and its sandbox, and under its account. */
#pragma once

#include "worker/libexec/supervisor/job.h"

/* Starts the job's command. Returns STATUS_STARTED, or the phase that the failure ends it with. */
enum status_phase job_spawn_first(struct job *job, struct error *error);
/* Starts a further process of the job, with these three standard streams. Returns -1 on failure. */
pid_t job_spawn_shell(struct job *job, char **argv, char **environment, const int *streams,
                      struct error *error);

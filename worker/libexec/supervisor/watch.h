/* The supervisor's loop while a job runs. */
#pragma once

#include "worker/libexec/supervisor/job.h"

/*
 * Copies the job's output, enforces its time limit, serves its sockets and obeys the worker.
 * Returns once no process of the job is left.
 */
void job_watch(struct job *job, int signals_fd);

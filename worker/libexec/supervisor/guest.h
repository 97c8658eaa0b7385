/* What a supervisor does differently for a guest's job, which runs in a sandbox. */
#pragma once

#include "worker/libexec/supervisor/job.h"

/* Call it before taking on the job's account. Returns STATUS_STARTED unless it fails. */
enum status_phase job_open_sandbox(struct job *job, struct error *error);
/* Call it after returning to the supervisor's account. */
void job_close_sandbox(struct job *job);
/* Makes the job socket listen on the sandbox's network instead of the node's. */
void job_move_socket(struct job *job);

/*
 * Calls the function inside the job's sandbox if it has one, and otherwise directly, so that paths
 * mean what they mean to the job. Returns false and sets errno if the sandbox cannot be entered.
 */
bool job_call(const struct job *job, void (*function)(void *), void *context);
/* Opens a path as the job sees it, with the job's rights. Returns -1 and sets errno on failure. */
int job_open(const struct job *job, const char *path, int flags);

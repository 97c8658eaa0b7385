/* The file from which a job's script runs. It always holds the text that was submitted. */
#pragma once

#include "worker/libexec/supervisor/job.h"

/*
 * Finds or writes that file, and puts its path among the job's arguments. Call it under the job's
 * account and in the job's directory. On failure errno says why.
 */
bool script_place(struct job *job, struct error *error);
/* Removes what script_place has made. */
void script_remove(struct job *job);

/* Opens the files from which a job cgroup's usage is read. job_cgroup.h declares the readers. */
#pragma once

#include "worker/cgroup/job_cgroup.h"

/* Call it when the cgroup has just been made. */
void usage_files_open(struct job_cgroup *cgroup);
/* Call it at each job's start, since a cgroup may be used again. */
void usage_files_note_start(struct job_cgroup *cgroup);

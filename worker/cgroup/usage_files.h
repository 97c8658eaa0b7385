/* The files from which a cell's use is read. cell.h declares the functions that read them. */
#pragma once

#include "worker/cgroup/job_cgroup.h"

/* For a cell that has just been made. */
void usage_files_open(struct job_cgroup *cgroup);
/* For each job, since a cell may be used again. */
void usage_files_note_start(struct job_cgroup *cgroup);

/* The files from which a cell's use is read. cell.h declares the functions that read them. */
#pragma once

#include "worker/cgroup/job_cgroup.h"

/* For a cell that has just been made. */
void gauges_open(struct job_cgroup *cgroup);
/* For each job, since a cell may be used again. */
void gauges_note_start(struct job_cgroup *cgroup);

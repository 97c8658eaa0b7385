/* The processes of a job whose supervisor was killed. */
#pragma once

#include "worker/cgroup/job_cgroup.h"

/* A variable of the job's environment, by which they are known where there is no cell. */
struct run_mark {
    char text[96];
};

/* Kills them, and returns whether there were any. `group` is the job's process group, or 0. */
bool orphans_kill(const struct job_cgroup_paths *cgroup, const struct run_mark *mark, pid_t group);

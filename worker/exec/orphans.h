/* Kills orphans: the processes of a job that are left when its supervisor has gone. */
#pragma once

#include "worker/cgroup/job_cgroup.h"

/* A NAME=VALUE in the job's environment, which identifies its processes if it has no cgroup. */
struct run_mark {
    char text[96];
};

/* Returns whether any orphan was found. `group` is the job's process group, or 0. */
bool orphans_kill(const struct job_cgroup_paths *cgroup, const struct run_mark *mark, pid_t group);

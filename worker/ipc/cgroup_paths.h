/* Where a job's cgroups are. The worker chooses the paths, and stores them in the status file. */
#pragma once

enum {
    JOB_CGROUP_UNIFIED,
    JOB_CGROUP_MEMORY,
    JOB_CGROUP_CPUSET,
    JOB_CGROUP_FOLDERS,
    /* Its folder is kept apart, since slots store a `struct job_cgroup_paths`, which so cannot
     * grow. */
    JOB_CGROUP_PIDS = JOB_CGROUP_FOLDERS,
    JOB_CGROUP_KINDS
};
enum {
    JOB_CGROUP_PATH_BYTES = 384
};

/* Empty for what cannot be had; the same as the unified one where the controller is there. */
struct job_cgroup_paths {
    char folders[JOB_CGROUP_FOLDERS][JOB_CGROUP_PATH_BYTES];
};

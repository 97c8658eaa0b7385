/* Where a job's cgroups are. The worker chooses the paths, and stores them in the status file. */
#pragma once

enum {
    /* The kinds of cgroup that a job can have. */
    JOB_CGROUP_UNIFIED,
    JOB_CGROUP_MEMORY,
    JOB_CGROUP_CPUSET,
    JOB_CGROUP_FOLDERS,
    /*
     * This kind's path is stored apart, since `struct job_cgroup_paths` is stored and cannot grow.
     */
    JOB_CGROUP_PIDS = JOB_CGROUP_FOLDERS,
    JOB_CGROUP_KINDS
};
enum {
    JOB_CGROUP_PATH_BYTES = 384
};

/*
 * A path is empty if the node cannot provide that kind. It equals the unified path if the
 * controller is in the unified hierarchy.
 */
struct job_cgroup_paths {
    char folders[JOB_CGROUP_FOLDERS][JOB_CGROUP_PATH_BYTES];
};

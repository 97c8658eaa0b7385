/*
 * The worker's own folder in each cgroup hierarchy, below which its jobs get their cells. It lies
 * inside the cgroup that the worker was started in, or in a scope that systemd delegates to it.
 * To hand controllers down from the cgroup that it was started in, the worker moves into a leaf.
 */
#pragma once

#include "worker/cgroup/job_cgroup.h"

struct cgroups {
    struct job_cgroup_paths paths;
    char pids_folder[JOB_CGROUP_PATH_BYTES];
    bool filters_devices;
    int scope_fd;                /* keeps systemd's scope, or -1 */
    struct error why_unenforced; /* why something cannot be enforced */
};

/* Takes whatever can be had. `name` must be this worker's alone. */
void cgroups_open(struct cgroups *cgroups, const char *state, const char *name);
/* What running jobs still need is removed by their supervisors. */
void cgroups_close(struct cgroups *cgroups);
/* Makes its folders again if something has removed them. */
void cgroups_repair(struct cgroups *cgroups, const char *state);
void cgroups_job_paths(const struct cgroups *cgroups, const char *name,
                       struct job_cgroup_paths *paths, char *pids_folder);
/* The cgroup whose limits bind all jobs together. In a scope that is not the worker's own. */
struct path cgroups_above_jobs(const struct cgroups *cgroups, const char *controller);
/* Takes a new supervisor out of the worker's service, so that it survives a restart of that. */
void cgroups_move_supervisor(const struct cgroups *cgroups, pid_t supervisor);

/* Whether a job's processes are limited in number, and can all be found when it ends. */
static inline bool cgroups_confine_processes(const struct cgroups *cgroups)
{
    return *cgroups->pids_folder && (*cgroups->paths.folders[JOB_CGROUP_UNIFIED] ||
                                     *cgroups->paths.folders[JOB_CGROUP_MEMORY]);
}

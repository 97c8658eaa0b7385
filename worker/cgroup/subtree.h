/*
 * The worker's own folder in each cgroup hierarchy, below which its jobs get their cgroups. It lies
 * inside the cgroup that the worker was started in, or in a scope that systemd delegates to it. A
 * cgroup with processes cannot enable controllers for its children, so the worker moves into a leaf
 * if it has to.
 */
#pragma once

#include "worker/cgroup/job_cgroup.h"

struct cgroups {
    struct job_cgroup_paths paths;
    char pids_folder[JOB_CGROUP_PATH_BYTES];
    bool filters_devices;
    int scope_fd;                /* keeps systemd's scope alive, or -1 */
    struct error why_unenforced; /* why some limit cannot be enforced */
};

/* Sets up every controller that is available. `name` must be unique to this worker. */
void cgroups_open(struct cgroups *cgroups, const char *state, const char *name);
/* Removes the folders. Those that running jobs still need are removed by their supervisors. */
void cgroups_close(struct cgroups *cgroups);
/* Makes the folders again if something has removed them. */
void cgroups_repair(struct cgroups *cgroups, const char *state);
/* Chooses the paths of the job cgroup for the supervisor of this name. It makes no folder. */
void cgroups_job_paths(const struct cgroups *cgroups, const char *name,
                       struct job_cgroup_paths *paths, char *pids_folder);
/* The cgroup whose limits bind all jobs together. With a scope, the worker itself is not in it. */
struct path cgroups_above_jobs(const struct cgroups *cgroups, const char *controller);
/* Moves a new supervisor out of the worker's systemd service, so that it survives its restart. */
void cgroups_move_supervisor(const struct cgroups *cgroups, pid_t supervisor);

/* Whether a job's processes are limited in number, and can all be found when it ends. */
static inline bool cgroups_confine_processes(const struct cgroups *cgroups)
{
    return *cgroups->pids_folder && (*cgroups->paths.folders[JOB_CGROUP_UNIFIED] ||
                                     *cgroups->paths.folders[JOB_CGROUP_MEMORY]);
}

/*
 * A cell is the cgroups of one job: one in the unified hierarchy, and on a hybrid host one each
 * for memory, cores and processes in the old ones. Making it costs more than a short job does, so a
 * supervisor uses its cell again where the last job left nothing in it.
 */
#pragma once

#include <string.h>

#include "base/os/files.h"
#include "worker/ipc/cgroup_paths.h"

struct device_file {
    uint32_t major, minor;
};

struct job_cgroup_limits {
    uint64_t mem_mib;
    uint32_t cpus; /* that the job was given, whether pinned or not */
    const uint32_t *cores;
    uint32_t core_count; /* 0 leaves it unpinned */
    /* Of the character devices with one of these majors, only `files` can be opened. */
    const uint32_t *majors;
    const struct device_file *files;
    uint32_t major_count, file_count;
};

enum usage_file {
    USAGE_FILE_CPU,
    USAGE_FILE_MEMORY,
    USAGE_FILE_PEAK,
    USAGE_FILE_OOM,
    USAGE_FILE_PIDS,
    /* These count the times that a limit of an old hierarchy was met: at or above the cell, and
     * above it. */
    USAGE_FILE_OOM_HERE,
    USAGE_FILE_OOM_ABOVE,
    USAGE_FILE_OUTER_OOM, /* of the cgroup that the job runs in, where its cell has none for memory
                           */
    USAGE_FILE_COUNT
};

struct job_cgroup {
    const struct job_cgroup_paths *paths;
    const char *pids_folder;
    uint64_t process_limit;
    int64_t outer_oom_kills; /* when the job began */
    struct buffer limits;    /* empty while there is no cell */
    int procs_fds[JOB_CGROUP_KINDS];
    size_t procs_fd_count;
    /* Kept open, since finding one costs more than reading it. 0 for one that is not open. */
    int usage_fds[USAGE_FILE_COUNT];
};

static inline const char *job_cgroup_folder(const struct job_cgroup *cgroup, int kind)
{
    return kind == JOB_CGROUP_PIDS ? cgroup->pids_folder : cgroup->paths->folders[kind];
}

/* Whether that folder is in a cgroup v1 hierarchy. */
static inline bool job_cgroup_is_v1(const struct job_cgroup *cgroup, int kind)
{
    const char *folder = job_cgroup_folder(cgroup, kind);

    return *folder && strcmp(folder, job_cgroup_folder(cgroup, JOB_CGROUP_UNIFIED)) != 0;
}

bool job_cgroup_prepare(struct job_cgroup *cgroup, const struct job_cgroup_limits *limits,
                        struct error *error);
/* Moves the calling process in. Makes only system calls. */
bool job_cgroup_enter(const struct job_cgroup *cgroup);
/* Moves in another process, which must have only one thread. */
bool job_cgroup_add(const struct job_cgroup *cgroup, pid_t pid, struct error *error);
/* After a job: removes the cell, unless the next job could not tell it from a new one. */
void job_cgroup_release(struct job_cgroup *cgroup, bool was_killed);
void job_cgroup_discard(struct job_cgroup *cgroup);

/* Kills all that is in it, and returns whether there was anything. */
bool job_cgroup_kill(const struct job_cgroup_paths *paths);
/* Removes what is empty of it. */
void job_cgroup_remove(const struct job_cgroup_paths *paths, const char *pids_folder);

/* These are negative where they are unknown. Memory leaves out cached files, but the peak not. */
int64_t job_cgroup_cpu_us(const struct job_cgroup *cgroup);
int64_t job_cgroup_memory_bytes(const struct job_cgroup *cgroup);
int64_t job_cgroup_peak_bytes(const struct job_cgroup *cgroup);
bool job_cgroup_saw_oom_kill(const struct job_cgroup *cgroup);
/* After such a kill: whether the cell's own limit caused it, rather than one of the node. */
bool job_cgroup_met_memory_limit(const struct job_cgroup *cgroup);
/* For a cell that does not limit memory: whether there was such a kill in the job's cgroup. */
bool job_cgroup_saw_outer_oom_kill(const struct job_cgroup *cgroup);
bool job_cgroup_refused_process(const struct job_cgroup *cgroup);

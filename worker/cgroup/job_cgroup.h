/*
 * worker/cgroup limits and measures jobs with the kernel's cgroups. The worker sets up a subtree
 * (subtree.h), and each supervisor makes a job cgroup in it. This folder may use base, proto and
 * worker/ipc.
 *
 * A job cgroup is one cgroup in the unified (v2) hierarchy and, on a hybrid host, one each in the
 * v1 hierarchies for memory, cores and processes. Making it costs more than a short job does, so a
 * supervisor uses it again if the limits are the same and the last job left nothing in it.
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
    uint32_t cpus; /* how many cores the job was given, whether pinned or not */
    const uint32_t *cores;
    uint32_t core_count; /* 0 leaves the job unpinned */
    /* Of the character devices with one of these majors, only `files` can be opened. */
    const uint32_t *majors;
    const struct device_file *files;
    uint32_t major_count, file_count;
};

/* The files from which usage_files.c reads. */
enum usage_file {
    USAGE_FILE_CPU,
    USAGE_FILE_MEMORY,
    USAGE_FILE_PEAK,
    USAGE_FILE_OOM,
    USAGE_FILE_PIDS,
    /*
     * Under v1, eventfds that count OOM events: of this cgroup or an ancestor, and of an ancestor.
     */
    USAGE_FILE_OOM_HERE,
    USAGE_FILE_OOM_ABOVE,
    USAGE_FILE_OUTER_OOM, /* of the supervisor's memory cgroup, if the job has none of its own */
    USAGE_FILE_COUNT
};

struct job_cgroup {
    const struct job_cgroup_paths *paths;
    const char *pids_folder;
    uint64_t process_limit;
    int64_t outer_oom_kills; /* that cgroup's count of OOM kills when the job began */
    struct buffer limits;    /* the limits in force, as bytes; empty while there is no cgroup */
    /* Writing a pid to each of these moves that process into the job cgroup. */
    int procs_fds[JOB_CGROUP_KINDS];
    size_t procs_fd_count;
    /* These stay open, since opening one costs more than reading it. 0 means not open. */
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

/* Makes the cgroup for a job, unless the existing one has the same limits. */
bool job_cgroup_prepare(struct job_cgroup *cgroup, const struct job_cgroup_limits *limits,
                        struct error *error);
/* Moves the calling process into the cgroup. It is safe after vfork. */
bool job_cgroup_enter(const struct job_cgroup *cgroup);
/* Moves another process into the cgroup. That process must have only one thread. */
bool job_cgroup_add(const struct job_cgroup *cgroup, pid_t pid, struct error *error);
/* Call it after a job. Removes the cgroup, unless it is as good as new for the next job. */
void job_cgroup_release(struct job_cgroup *cgroup, bool was_killed);
/* Closes the cgroup's files and removes it. */
void job_cgroup_discard(struct job_cgroup *cgroup);

/* Kills all processes in the cgroup, and returns whether there were any. */
bool job_cgroup_kill(const struct job_cgroup_paths *paths);
/* Removes those of the cgroup's folders that have no processes. */
void job_cgroup_remove(const struct job_cgroup_paths *paths, const char *pids_folder);

/*
 * These three are negative if unknown. The peak counts cached files, and the other figure does not.
 */
int64_t job_cgroup_cpu_us(const struct job_cgroup *cgroup);
int64_t job_cgroup_memory_bytes(const struct job_cgroup *cgroup);
int64_t job_cgroup_peak_bytes(const struct job_cgroup *cgroup);
bool job_cgroup_saw_oom_kill(const struct job_cgroup *cgroup);
/* After an OOM kill, whether the job's own limit caused it, rather than a limit of the node. */
bool job_cgroup_met_memory_limit(const struct job_cgroup *cgroup);
/* For a job without a memory limit, whether the surrounding cgroup had an OOM kill as it ran. */
bool job_cgroup_saw_outer_oom_kill(const struct job_cgroup *cgroup);
/* Whether the process limit has refused a new process or thread. */
bool job_cgroup_refused_process(const struct job_cgroup *cgroup);

#include "worker/cgroup/job_cgroup.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <inttypes.h>
#include <signal.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/os/process.h"
#include "base/parse/units.h"
#include "worker/cgroup/device_filter.h"
#include "worker/cgroup/hierarchy.h"
#include "worker/cgroup/usage_files.h"

/* A job whose peak memory stayed below this cannot have left much charged to its cgroup. */
#define NEGLIGIBLE_BYTES (16 * MIB_BYTES)
enum {
    PROCESSES_PER_CORE = 1024,
    LEAST_PROCESSES = 4096,
    MOST_OPEN_FOLDERS = 8,
    MOST_PIDS_BYTES = 64 * 1024 * 1024
};

static bool has_own_folder(const struct job_cgroup *cgroup, int kind)
{
    return kind == JOB_CGROUP_UNIFIED ? *job_cgroup_folder(cgroup, kind)
                                      : job_cgroup_is_v1(cgroup, kind);
}

static bool limit_memory(const struct job_cgroup *cgroup, uint64_t mem_mib)
{
    const char *folder = cgroup->paths->folders[JOB_CGROUP_MEMORY];
    bool is_v1 = job_cgroup_is_v1(cgroup, JOB_CGROUP_MEMORY);
    char limit[32];

    if (!*folder)
        return true;
    snprintf(limit, sizeof(limit), "%" PRIu64, mem_mib * MIB_BYTES);
    if (!kernel_write(folder, is_v1 ? "memory.limit_in_bytes" : "memory.max", limit))
        return false;
    /*
     * Swap is turned off, since it would hide an overrun and slow the whole node. Not every kernel
     * has these files, so failures are ignored.
     */
    kernel_write(folder, is_v1 ? "memory.memsw.limit_in_bytes" : "memory.swap.max",
                 is_v1 ? limit : "0");
    kernel_write(folder, is_v1 ? "memory.swappiness" : "memory.oom.group", is_v1 ? "0" : "1");
    return true;
}

static bool limit_cores(const struct job_cgroup *cgroup, const struct job_cgroup_limits *limits)
{
    const char *folder = cgroup->paths->folders[JOB_CGROUP_CPUSET];
    struct buffer list = {0};

    if (!*folder || !limits->core_count)
        return true;
    for (uint32_t i = 0; i < limits->core_count; i++)
        buffer_printf(&list, "%s%u", i ? "," : "", limits->cores[i]);

    /* A v1 cpuset accepts no process until it has memory nodes. */
    bool limited =
        kernel_write(folder, "cpuset.cpus", list.data) &&
        (!job_cgroup_is_v1(cgroup, JOB_CGROUP_CPUSET) ||
         kernel_write(folder, "cpuset.mems", kernel_read(folder, "../cpuset.mems").text));

    buffer_free(&list);
    return limited;
}

/* A job gets at most half of the node's processes, so that a fork bomb spares the other jobs. */
static bool limit_processes(struct job_cgroup *cgroup, uint32_t cpus)
{
    if (!*cgroup->pids_folder)
        return true;

    uint64_t half = hierarchy_processes(cgroup->pids_folder) / 2;

    cgroup->process_limit = MIN(MAX((uint64_t)cpus * PROCESSES_PER_CORE, LEAST_PROCESSES), half);
    return kernel_write(cgroup->pids_folder, "pids.max",
                        path_format("%" PRIu64, cgroup->process_limit).text);
}

static bool make_folders(struct job_cgroup *cgroup, const struct job_cgroup_limits *limits)
{
    for (int i = 0; i < JOB_CGROUP_KINDS; i++) {
        const char *folder = job_cgroup_folder(cgroup, i);

        if (!has_own_folder(cgroup, i) || (i == JOB_CGROUP_CPUSET && !limits->core_count))
            continue;
        if (mkdir(folder, 0755) != 0)
            return false;

        /* `tasks` moves a single thread, for which the kernel need not lock all processes. */
        int procs_fd = open(
            path_format("%s/%s", folder, i == JOB_CGROUP_UNIFIED ? "cgroup.procs" : "tasks").text,
            O_WRONLY | O_CLOEXEC);

        if (procs_fd < 0)
            return false;
        cgroup->procs_fds[cgroup->procs_fd_count++] = procs_fd;
    }
    return true;
}

/* The limits as bytes, so that two jobs' limits can be compared. */
static struct buffer limits_as_bytes(const struct job_cgroup_limits *limits)
{
    uint64_t numbers[] = {limits->mem_mib, limits->cpus, limits->core_count, limits->major_count};
    struct buffer bytes = {0};

    buffer_add(&bytes, numbers, sizeof(numbers));
    buffer_add(&bytes, limits->cores, limits->core_count * sizeof(*limits->cores));
    buffer_add(&bytes, limits->majors, limits->major_count * sizeof(*limits->majors));
    buffer_add(&bytes, limits->files, limits->file_count * sizeof(*limits->files));
    return bytes;
}

bool job_cgroup_prepare(struct job_cgroup *cgroup, const struct job_cgroup_limits *limits,
                        struct error *error)
{
    struct buffer wanted = limits_as_bytes(limits);
    const char *step = NULL;

    if (wanted.len == cgroup->limits.len &&
        memcmp(wanted.data, cgroup->limits.data, wanted.len) == 0) {
        buffer_free(&wanted);
        usage_files_note_start(cgroup);
        return true;
    }
    job_cgroup_discard(cgroup);
    cgroup->limits = wanted;
    if (!make_folders(cgroup, limits))
        step = "make a job's cgroup";
    else if (!limit_memory(cgroup, limits->mem_mib))
        step = "limit a job's memory";
    else if (!limit_cores(cgroup, limits))
        step = "limit a job's cores";
    else if (!limit_processes(cgroup, limits->cpus))
        step = "limit a job's processes";
    else if (limits->major_count &&
             !device_filter_attach(cgroup->paths->folders[JOB_CGROUP_UNIFIED], limits))
        step = "restrict a job to its GPUs";
    if (!step) {
        usage_files_open(cgroup);
        usage_files_note_start(cgroup);
        return true;
    }
    error_set(error, "cannot %s: %s", step, strerror(errno));
    job_cgroup_discard(cgroup);
    return false;
}

bool job_cgroup_enter(const struct job_cgroup *cgroup)
{
    for (size_t i = 0; i < cgroup->procs_fd_count; i++)
        if (write(cgroup->procs_fds[i], "0", 1) != 1)
            return false;
    return true;
}

bool job_cgroup_add(const struct job_cgroup *cgroup, pid_t pid, struct error *error)
{
    for (size_t i = 0; i < cgroup->procs_fd_count; i++)
        if (dprintf(cgroup->procs_fds[i], "%d", (int)pid) < 0)
            return FAIL(error, "cannot move a process to the job's cgroup: %s", strerror(errno));
    return true;
}

void job_cgroup_discard(struct job_cgroup *cgroup)
{
    while (cgroup->procs_fd_count)
        close(cgroup->procs_fds[--cgroup->procs_fd_count]);
    for (int i = 0; i < USAGE_FILE_COUNT; i++)
        if (cgroup->usage_fds[i])
            close(cgroup->usage_fds[i]);
    memset(cgroup->usage_fds, 0, sizeof(cgroup->usage_fds));
    if (cgroup->limits.len)
        job_cgroup_remove(cgroup->paths, cgroup->pids_folder);
    buffer_free(&cgroup->limits);
}

void job_cgroup_release(struct job_cgroup *cgroup, bool was_killed)
{
    int64_t peak = job_cgroup_peak_bytes(cgroup);

    if (was_killed || peak > NEGLIGIBLE_BYTES ||
        (peak < 0 && *cgroup->paths->folders[JOB_CGROUP_MEMORY]))
        job_cgroup_discard(cgroup);
}

static bool kill_listed(const char *folder)
{
    struct buffer pids = {0};
    struct error error;

    file_read(path_format("%s/cgroup.procs", folder).text, MOST_PIDS_BYTES, &pids, &error);

    bool any = pids.len > 0;

    for (char *at = pids.data; any && *at; at += *at != '\0') {
        pid_t pid = (pid_t)strtol(at, &at, 10);

        signal_process(pid, SIGKILL);
    }
    buffer_free(&pids);
    return any;
}

bool job_cgroup_kill(const struct job_cgroup_paths *paths)
{
    const char *unified = paths->folders[JOB_CGROUP_UNIFIED];

    if (!*unified)
        return *paths->folders[JOB_CGROUP_MEMORY] && kill_listed(paths->folders[JOB_CGROUP_MEMORY]);
    if (kernel_field(kernel_read(unified, "cgroup.events").text, "populated ") <= 0)
        return false;
    /*
     * Before Linux 5.14 there is no cgroup.kill. Freezing first keeps the processes from forking.
     */
    if (!kernel_write(unified, "cgroup.kill", "1")) {
        kernel_write(unified, "cgroup.freeze", "1");
        kill_listed(unified);
    }
    return true;
}

static int remove_folder(const char *path, const struct stat *info, int kind, struct FTW *position)
{
    (void)info;
    (void)position;
    if (kind == FTW_DP)
        rmdir(path);
    return 0;
}

void job_cgroup_remove(const struct job_cgroup_paths *paths, const char *pids_folder)
{
    const struct job_cgroup cgroup = {paths, pids_folder};

    /* A job that may make cgroups can have left some inside. */
    for (int i = 0; i < JOB_CGROUP_KINDS; i++)
        if (has_own_folder(&cgroup, i) && rmdir(job_cgroup_folder(&cgroup, i)) != 0 &&
            errno == EBUSY)
            nftw(job_cgroup_folder(&cgroup, i), remove_folder, MOST_OPEN_FOLDERS,
                 FTW_DEPTH | FTW_PHYS);
}

#include "worker/cgroup/usage_files.h"

#include <fcntl.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "worker/cgroup/hierarchy.h"

static int open_usage_file(const char *folder, const char *name)
{
    int fd = *folder ? open(path_format("%s/%s", folder, name).text, O_RDONLY | O_CLOEXEC) : -1;

    return MAX(fd, 0);
}

/*
 * Returns an eventfd that counts OOM events, or 0. Cgroup v1 keeps no such count, but sends each
 * event to the cgroup that met its limit and to all below it.
 */
static int count_ooms(const char *folder)
{
    int counter = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
        control = open_usage_file(folder, "memory.oom_control");

    if (!kernel_write(folder, "cgroup.event_control", path_format("%d %d", counter, control).text))
        close_once(&counter);
    if (control)
        close(control);
    return MAX(counter, 0);
}

static void open_oom_usage_files(struct job_cgroup *cgroup)
{
    const char *folder = job_cgroup_folder(cgroup, JOB_CGROUP_MEMORY);

    if (job_cgroup_is_v1(cgroup, JOB_CGROUP_MEMORY)) {
        cgroup->usage_fds[USAGE_FILE_OOM_ABOVE] = count_ooms(path_format("%s/..", folder).text);
        cgroup->usage_fds[USAGE_FILE_OOM_HERE] = count_ooms(folder);
    } else if (!*folder) {
        struct path v1 = hierarchy_cgroup(getpid(), "memory");

        cgroup->usage_fds[USAGE_FILE_OUTER_OOM] =
            *v1.text ? open_usage_file(v1.text, "memory.oom_control")
                     : open_usage_file(hierarchy_cgroup(getpid(), "").text, "memory.events");
    }
}

static void open_own_usage_files(struct job_cgroup *cgroup)
{
    static const struct {
        int folder;
        const char *name, *v1_name;
    } files[] = {
        [USAGE_FILE_CPU] = {JOB_CGROUP_UNIFIED, "cpu.stat"},
        [USAGE_FILE_MEMORY] = {JOB_CGROUP_MEMORY, "memory.stat", "memory.stat"},
        [USAGE_FILE_PEAK] = {JOB_CGROUP_MEMORY, "memory.peak", "memory.max_usage_in_bytes"},
        [USAGE_FILE_OOM] = {JOB_CGROUP_MEMORY, "memory.events", "memory.oom_control"},
        [USAGE_FILE_PIDS] = {JOB_CGROUP_PIDS, "pids.events", "pids.events"},
    };

    for (size_t i = 0; i < ARRAY_LEN(files); i++)
        cgroup->usage_fds[i] = open_usage_file(
            job_cgroup_folder(cgroup, files[i].folder),
            job_cgroup_is_v1(cgroup, files[i].folder) ? files[i].v1_name : files[i].name);
}

static struct kernel_text read_usage_file(const struct job_cgroup *cgroup, enum usage_file file)
{
    return kernel_read_again(cgroup->usage_fds[file] ? cgroup->usage_fds[file] : -1);
}

static int64_t count_outer_oom_kills(const struct job_cgroup *cgroup)
{
    return kernel_field(read_usage_file(cgroup, USAGE_FILE_OUTER_OOM).text, "oom_kill ");
}

void usage_files_open(struct job_cgroup *cgroup)
{
    open_own_usage_files(cgroup);
    open_oom_usage_files(cgroup);
}

void usage_files_note_start(struct job_cgroup *cgroup)
{
    cgroup->outer_oom_kills = count_outer_oom_kills(cgroup);
}

int64_t job_cgroup_cpu_us(const struct job_cgroup *cgroup)
{
    return kernel_field(read_usage_file(cgroup, USAGE_FILE_CPU).text, "usage_usec ");
}

int64_t job_cgroup_memory_bytes(const struct job_cgroup *cgroup)
{
    struct kernel_text stat = read_usage_file(cgroup, USAGE_FILE_MEMORY);
    bool is_v1 = job_cgroup_is_v1(cgroup, JOB_CGROUP_MEMORY);
    int64_t own = kernel_field(stat.text, is_v1 ? "total_rss " : "anon ");

    return own < 0 ? -1 : own + MAX(kernel_field(stat.text, is_v1 ? "total_shmem " : "shmem "), 0);
}

int64_t job_cgroup_peak_bytes(const struct job_cgroup *cgroup)
{
    return kernel_field(read_usage_file(cgroup, USAGE_FILE_PEAK).text, "");
}

bool job_cgroup_saw_oom_kill(const struct job_cgroup *cgroup)
{
    return kernel_field(read_usage_file(cgroup, USAGE_FILE_OOM).text, "oom_kill ") > 0;
}

/* Reading an eventfd resets its count. */
static eventfd_t take_count(const struct job_cgroup *cgroup, enum usage_file file)
{
    eventfd_t count;

    return cgroup->usage_fds[file] && eventfd_read(cgroup->usage_fds[file], &count) == 0 ? count
                                                                                         : 0;
}

bool job_cgroup_met_memory_limit(const struct job_cgroup *cgroup)
{
    if (!job_cgroup_is_v1(cgroup, JOB_CGROUP_MEMORY))
        return kernel_field(read_usage_file(cgroup, USAGE_FILE_OOM).text, "oom ") > 0;

    eventfd_t here = take_count(cgroup, USAGE_FILE_OOM_HERE);

    return !cgroup->usage_fds[USAGE_FILE_OOM_HERE] ||
           here > take_count(cgroup, USAGE_FILE_OOM_ABOVE);
}

bool job_cgroup_saw_outer_oom_kill(const struct job_cgroup *cgroup)
{
    return count_outer_oom_kills(cgroup) > cgroup->outer_oom_kills;
}

bool job_cgroup_refused_process(const struct job_cgroup *cgroup)
{
    return kernel_field(read_usage_file(cgroup, USAGE_FILE_PIDS).text, "max ") > 0;
}

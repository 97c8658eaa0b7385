#include "worker/exec/orphans.h"

#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "base/os/process.h"
#include "base/os/procfs.h"

enum {
    ENVIRONMENT_READ_BYTES = 4 * 1024 * 1024
};

struct search {
    const struct run_mark *mark;
    bool found;
};

static void kill_if_marked(void *context, const struct proc *proc)
{
    struct search *search = context;
    struct buffer environment = {0};
    struct error error;

    file_read(path_format("/proc/%d/environ", (int)proc->pid).text, ENVIRONMENT_READ_BYTES,
              &environment, &error);
    if (environment.len && proc->pid != getpid() &&
        memmem(environment.data, environment.len, search->mark->text,
               strlen(search->mark->text) + 1))
        search->found |= signal_process(proc->pid, SIGKILL);
    buffer_free(&environment);
}

bool orphans_kill(const struct job_cgroup_paths *cgroup, const struct run_mark *mark, pid_t group)
{
    struct search search = {mark};

    if (*cgroup->folders[JOB_CGROUP_UNIFIED] || *cgroup->folders[JOB_CGROUP_MEMORY])
        return job_cgroup_kill(cgroup);
    signal_group(group, SIGKILL);
    procfs_each(kill_if_marked, &search);
    return search.found;
}

#include "worker/exec/orphans.h"

#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "base/os/process.h"
#include "base/os/procfs.h"

enum {
    ENVIRONMENT_READ_BYTES = 4 * 1024 * 1024
};

struct hunt {
    const struct run_mark *mark;
    bool found;
};

static void kill_if_marked(void *context, const struct proc *proc)
{
    struct hunt *hunt = context;
    struct buffer environment = {0};
    struct error error;

    file_read(path_format("/proc/%d/environ", (int)proc->pid).text, ENVIRONMENT_READ_BYTES,
              &environment, &error);
    if (environment.len && proc->pid != getpid() &&
        memmem(environment.data, environment.len, hunt->mark->text, strlen(hunt->mark->text) + 1))
        hunt->found |= signal_process(proc->pid, SIGKILL);
    buffer_free(&environment);
}

bool leftovers_kill(const struct cell_place *cell, const struct run_mark *mark, pid_t group)
{
    struct hunt hunt = {mark};

    if (*cell->folders[CELL_UNIFIED] || *cell->folders[CELL_MEMORY])
        return cell_kill(cell);
    signal_group(group, SIGKILL);
    proc_each(kill_if_marked, &hunt);
    return hunt.found;
}

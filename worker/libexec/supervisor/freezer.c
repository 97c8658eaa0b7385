#include "worker/libexec/supervisor/freezer.h"

#include <fcntl.h>
#include <unistd.h>

#include "base/os/process.h"
#include "base/os/procfs.h"
#include "worker/libexec/supervisor/stopwatch.h"

#define CHECK_WHILE_FROZEN_US (100 * MILLISECOND_US)
enum {
    MOST_ROUNDS = 100
};

static enum {
    NOT_FROZEN,
    BY_CGROUP,
    BY_SIGNAL
} method;

static bool freeze_cgroup(const struct status_control *control, const char *value)
{
    const char *folder = control->cgroup.folders[JOB_CGROUP_UNIFIED];

    return *folder && kernel_write(folder, "cgroup.freeze", value);
}

static bool are_the_same(const proc_list *a, const proc_list *b)
{
    for (size_t i = 0; a->len == b->len && i < a->len; i++)
        if (a->items[i].pid != b->items[i].pid)
            return false;
    return a->len == b->len;
}

/* A process can fork before the signal reaches it, so this repeats until it finds no new one. */
static void stop_processes(void)
{
    proc_list before = {0};
    bool is_settled = false;

    for (int round = 0; !is_settled && round < MOST_ROUNDS; round++) {
        proc_list descendants = procfs_descendants();

        VEC_EACH (proc, descendants)
            signal_process(proc->pid, SIGSTOP);
        is_settled = are_the_same(&before, &descendants);
        VEC_FREE(before);
        before = descendants;
    }
    VEC_FREE(before);
}

/* Children go first, so that a shell with job control does not find them stopped. */
static void continue_processes(void)
{
    proc_list descendants = procfs_descendants();

    for (size_t i = descendants.len; i-- > 0;)
        signal_process(descendants.items[i].pid, SIGCONT);
    VEC_FREE(descendants);
}

static void freeze(const struct status_control *control)
{
    if (method != NOT_FROZEN)
        return;
    stopwatch_pause(true);
    method = freeze_cgroup(control, "1") ? BY_CGROUP : BY_SIGNAL;
    if (method == BY_SIGNAL)
        stop_processes();
}

void freezer_thaw(const struct status_control *control)
{
    if (method == NOT_FROZEN)
        return;
    stopwatch_pause(false);
    if (method == BY_CGROUP)
        freeze_cgroup(control, "0");
    else
        continue_processes();
    method = NOT_FROZEN;
}

int64_t freezer_review(const struct status_control *control, uint32_t lease_s)
{
    int64_t freeze_us = lease_freeze_us(control->contact_us, lease_s);

    if (clock_steady_us() < freeze_us) {
        freezer_thaw(control);
        return freeze_us;
    }
    freeze(control);
    return clock_steady_us() + CHECK_WHILE_FROZEN_US;
}

/* When either end of the pipe is closed, the kernel sends the other end's I/O signal. */
void freezer_kill_group_on_exit(pid_t group, int ends[2])
{
    if (group < 2 || pipe2(ends, O_CLOEXEC) != 0)
        return;
    for (int i = 0; i < 2; i++) {
        fcntl(ends[i], F_SETOWN, -group);
        fcntl(ends[i], F_SETSIG, SIGKILL);
        fcntl(ends[i], F_SETFL, O_ASYNC);
    }
}

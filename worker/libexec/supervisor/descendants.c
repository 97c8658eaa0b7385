#include "worker/libexec/supervisor/descendants.h"

#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "base/os/files.h"
#include "base/os/process.h"
#include "proto/model/job_socket.h"

void descendants_signal(int signal, pid_t group)
{
    /* Signalling a group is atomic, so a process that is forking cannot escape it. */
    bool has_reached_group = signal_group(group, signal);
    proc_list descendants = procfs_descendants();

    VEC_EACH (proc, descendants)
        if (!has_reached_group || getpgid(proc->pid) != group)
            signal_process(proc->pid, signal);
    VEC_FREE(descendants);
}

static bool catches(const struct proc *proc, int signal)
{
    return signal < 32 && proc->caught >> (signal - 1) & 1;
}

/*
 * With a trap on EXIT, bash catches every fatal signal and then dies of it. Such a bash is
 * recognised by its catching SIGVTALRM, and does not count as handling the signal.
 */
static bool handles(const struct proc *proc, int signal)
{
    char program[PATH_MAX] = "";

    return catches(proc, signal) && !(catches(proc, SIGVTALRM) &&
                                      readlink(path_format("/proc/%d/exe", (int)proc->pid).text,
                                               program, sizeof(program) - 1) > 0 &&
                                      strcmp(path_base(program), "bash") == 0);
}

void descendants_signal_steps(int signal, bool only_to_handlers)
{
    proc_list descendants = procfs_descendants();
    bool *in_step = xcalloc(descendants.len + 1, sizeof(bool)), has_steps = false;

    for (size_t i = 0; i < descendants.len; i++)
        has_steps |= in_step[i] = strcmp(descendants.items[i].name, STEP_PROGRAM) == 0;
    procfs_mark_descendants(&descendants, in_step);
    for (size_t i = 0; i < descendants.len; i++) {
        const struct proc *proc = &descendants.items[i];

        if (has_steps ? in_step[i] && strcmp(proc->name, STEP_PROGRAM) != 0
                      : !only_to_handlers || handles(proc, signal))
            signal_process(proc->pid, signal);
    }
    free(in_step);
    VEC_FREE(descendants);
}

struct proc descendants_total(void)
{
    proc_list descendants = procfs_descendants();
    struct proc total = {0};

    VEC_EACH (proc, descendants) {
        total.cpu_us += proc->cpu_us;
        total.resident_bytes += proc->resident_bytes;
    }
    VEC_FREE(descendants);
    return total;
}

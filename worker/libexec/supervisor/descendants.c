#include "worker/libexec/supervisor/descendants.h"

#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "base/os/files.h"
#include "base/os/process.h"
#include "proto/model/job_socket.h"

void descendants_signal(int signal, pid_t group)
{
    /* A group gets it at one stroke, which no fork slips through. */
    bool has_reached_group = signal_group(group, signal);
    proc_list family = proc_descendants();

    VEC_EACH (proc, family)
        if (!has_reached_group || getpgid(proc->pid) != group)
            signal_process(proc->pid, signal);
    VEC_FREE(family);
}

static bool catches(const struct proc *proc, int signal)
{
    return signal < 32 && proc->caught >> (signal - 1) & 1;
}

/* For a trap on EXIT, bash catches every fatal signal, and then dies of it. */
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
    proc_list family = proc_descendants();
    bool *in_step = xcalloc(family.len + 1, sizeof(bool)), has_steps = false;

    for (size_t i = 0; i < family.len; i++)
        has_steps |= in_step[i] = strcmp(family.items[i].name, STEP_PROGRAM) == 0;
    proc_mark_below(&family, in_step);
    for (size_t i = 0; i < family.len; i++) {
        const struct proc *proc = &family.items[i];

        if (has_steps ? in_step[i] && strcmp(proc->name, STEP_PROGRAM) != 0
                      : !only_to_handlers || handles(proc, signal))
            signal_process(proc->pid, signal);
    }
    free(in_step);
    VEC_FREE(family);
}

struct proc descendants_total(void)
{
    proc_list family = proc_descendants();
    struct proc total = {0};

    VEC_EACH (proc, family) {
        total.cpu_us += proc->cpu_us;
        total.resident_bytes += proc->resident_bytes;
    }
    VEC_FREE(family);
    return total;
}

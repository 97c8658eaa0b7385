#include "worker/supervisor/descendants.h"

#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "proto/job_socket.h"

typedef VEC(struct proc) procs;

static void collect(void *context, const struct proc *proc)
{
    VEC_PUSH(*(procs *)context, *proc);
}

static procs find_family(void)
{
    procs all = {0}, family = {0};

    proc_each(collect, &all);
    for (size_t i = 0; i <= family.len; i++) {
        pid_t parent = i ? family.items[i - 1].pid : getpid();

        VEC_EACH (proc, all) {
            if (proc->parent == parent) {
                proc->parent = 0;
                VEC_PUSH(family, *proc);
            }
        }
    }
    VEC_FREE(all);
    return family;
}

void descendants_signal(int signal)
{
    procs family = find_family();

    VEC_EACH (proc, family)
        kill(proc->pid, signal);
    VEC_FREE(family);
}

static bool is_step(const struct proc *proc)
{
    return strcmp(proc->name, STEP_PROGRAM) == 0;
}

static bool is_in_step(const procs *family, const struct proc *proc)
{
    VEC_EACH (other, *family)
        if (is_step(other) && proc_descends(proc->pid, other->pid))
            return true;
    return false;
}

static bool catches(const struct proc *proc, int signal)
{
    return signal < 32 && proc->caught >> (signal - 1) & 1;
}

void descendants_signal_steps(int signal, bool only_to_handlers)
{
    procs family = find_family();
    VEC(pid_t) chosen = {0};
    bool has_steps = false;

    VEC_EACH (proc, family)
        has_steps |= is_step(proc);
    /* Chosen first, since a process that ends leaves its children to the supervisor. */
    VEC_EACH (proc, family)
        if (has_steps ? is_in_step(&family, proc) : !only_to_handlers || catches(proc, signal))
            VEC_PUSH(chosen, proc->pid);
    VEC_EACH (pid, chosen)
        kill(*pid, signal);
    VEC_FREE(chosen);
    VEC_FREE(family);
}

struct proc descendants_total(void)
{
    procs family = find_family();
    struct proc total = {0};

    VEC_EACH (proc, family) {
        total.cpu_us += proc->cpu_us;
        total.resident_bytes += proc->resident_bytes;
    }
    VEC_FREE(family);
    return total;
}

#include "worker/supervisor/descendants.h"

#include <signal.h>
#include <unistd.h>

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

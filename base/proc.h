/* Other processes, as /proc shows them. */
#pragma once

#include <sys/types.h>

#include "base/alloc.h"

struct proc {
    pid_t pid, parent;
    char name[16];
    int64_t cpu_us; /* its own, and that of the children it has waited for */
    int64_t resident_bytes;
};

/* False if there is no such process. */
bool proc_read(pid_t pid, struct proc *out);
void proc_each(void (*visit)(void *context, const struct proc *proc), void *context);

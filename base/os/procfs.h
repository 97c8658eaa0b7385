/* Other processes, as /proc shows them. */
#pragma once

#include <sys/types.h>

#include "base/alloc.h"

struct proc {
    pid_t pid, parent;
    char name[16];
    int64_t cpu_us; /* its own, and that of the children it has waited for */
    int64_t resident_bytes;
    uint32_t caught; /* bit N - 1 for each signal N below 32 that it has a handler for */
};

/* False if there is no such process. */
bool procfs_read(pid_t pid, struct proc *out);
/* Whether it is a child of `ancestor`, or of one of its descendants. */
bool procfs_descends(const struct proc *proc, pid_t ancestor);
/* Parents come before their children. The caller frees it. */
typedef VEC(struct proc) proc_list;
proc_list procfs_descendants(void);
/* For such a list: marks the descendants of those that are marked. */
void procfs_mark_descendants(const proc_list *family, bool *marks);
void procfs_each(void (*visit)(void *context, const struct proc *proc), void *context);

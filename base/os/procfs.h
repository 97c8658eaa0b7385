/* Other processes, as /proc shows them. */
#pragma once

#include <sys/types.h>

#include "base/alloc.h"

struct proc {
    pid_t pid, parent;
    char name[16];
    int64_t cpu_us; /* including that of the children that it has waited for */
    int64_t resident_bytes;
    uint32_t caught; /* bit N - 1 is set if it has a handler for signal N, for N below 32 */
};

/* Returns false if there is no such process. */
bool procfs_read(pid_t pid, struct proc *out);
/* Returns whether `proc` is a descendant of `ancestor`. */
bool procfs_descends(const struct proc *proc, pid_t ancestor);
typedef VEC(struct proc) proc_list;
/*
 * Returns this process's descendants, each parent before its children. The caller frees the list.
 */
proc_list procfs_descendants(void);
/* Given a list from procfs_descendants, marks every descendant of each process that is marked. */
void procfs_mark_descendants(const proc_list *descendants, bool *marks);
void procfs_each(void (*visit)(void *context, const struct proc *proc), void *context);

/* Where a process is in the kernel's cgroup hierarchies, and the limits that hold there. */
#pragma once

#include "base/os/files.h"

/* Whether `word` is one of the words of `list`. */
bool hierarchy_lists(const char *list, const char *word, const char *separators);
/*
 * These two return a hierarchy's mount point, and the folder of a process's cgroup in it. They take
 * the name of a v1 controller, or "" for the unified hierarchy. The path is empty if there is none.
 */
struct path hierarchy_mount(const char *controller);
struct path hierarchy_cgroup(pid_t pid, const char *controller);

/* These give the tightest limit of this cgroup and of those above it, or UINT64_MAX. */
uint64_t hierarchy_memory_bytes(const char *folder);
uint64_t hierarchy_cores(const char *folder);
/* This also applies the kernel's limits for the whole machine. Threads count as processes. */
uint64_t hierarchy_processes(const char *folder);

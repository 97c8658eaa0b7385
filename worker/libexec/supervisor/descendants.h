/* The supervisor's descendants. It is a subreaper, so they include all of its job's processes. */
#pragma once

#include "base/os/procfs.h"

/* Signals them all. `group` is a process group that has no other members, or 0. */
void descendants_signal(int signal, pid_t group);
/*
 * Signals the job's steps, which are the processes below an srun. If there is no srun, it signals
 * all descendants, or with `only_to_handlers` those that catch the signal.
 */
void descendants_signal_steps(int signal, bool only_to_handlers);
/* The total CPU time and resident memory of all descendants. */
struct proc descendants_total(void);

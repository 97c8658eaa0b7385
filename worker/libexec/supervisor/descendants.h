/* The processes below this one. As a subreaper, it has all of a job's below it. */
#pragma once

#include "base/os/procfs.h"

/* `group` is one that only they can be in, or 0. */
void descendants_signal(int signal, pid_t group);
/*
 * Only to what runs under an srun. Where there is none it goes to all, or with `only_to_handlers`
 * to those that catch it.
 */
void descendants_signal_steps(int signal, bool only_to_handlers);
/* Their sum. */
struct proc descendants_total(void);

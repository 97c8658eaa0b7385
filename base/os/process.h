/*
 * This process's signal mask, scheduling and account, and the safe way to signal other processes.
 */
#pragma once

#include <signal.h>
#include <stdbool.h>

/* Call these around the start of a thread. It inherits the mask, and so receives no signals. */
sigset_t signals_block_all(void);
void signals_restore(const sigset_t *before);
/*
 * Asks the kernel for short time slices. The process then runs ahead of busy jobs when it wakes,
 * without getting a larger share of the CPU. Threads and children inherit the setting. Pass false
 * to restore the usual slices.
 */
void process_wake_promptly(bool promptly);
/*
 * Makes SIGBUS and SIGSEGV exit with status 1 and no core dump. This is for a child process that
 * reads a mapped file which may be damaged.
 */
void process_exit_on_bad_memory(void);
/* Returns the name of the account that runs this process, or its uid as text if it has no name. */
const char *account_name(void);
/*
 * Use these instead of kill(). They refuse an id below 2, which kill() would take for the caller's
 * own group, for init, or for every process there is. They return whether the signal was sent.
 */
bool signal_process(pid_t pid, int signal);
bool signal_group(pid_t group, int signal);

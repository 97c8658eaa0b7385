/* This process's own signals, time slices and account. */
#pragma once

#include <signal.h>
#include <stdbool.h>

/* Go around the start of a thread, which inherits the mask, so that it takes no signal. */
sigset_t signals_block_all(void);
void signals_restore(const sigset_t *before);
/*
 * Asks for short time slices, which lets this process ahead of busy jobs when it wakes without
 * giving it a larger share. Threads and children inherit that. False asks for the usual ones again.
 */
void process_wake_promptly(bool promptly);
/* For a child that reads a file which may be damaged: it fails plainly, with no core dump. */
void process_exit_on_bad_memory(void);
/* The name of the account that runs this process, or its uid as text. */
const char *account_name(void);
/*
 * Use these instead of kill(). They refuse an id below 2, which kill() would take for the caller's
 * own group, for init, or for every process there is. They return whether the signal was sent.
 */
bool signal_process(pid_t pid, int signal);
bool signal_group(pid_t group, int signal);

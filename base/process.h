/* What the daemons, and the programs that start them, need from the system. */
#pragma once

#include <signal.h>

#include "base/files.h"

/* Makes the state folder and locks it for as long as this process lives. */
bool daemon_claim(const char *state, struct error *error);
/* The process that holds the state folder's lock, or 0. */
pid_t daemon_pid(const char *state);
/* Go around the start of a thread, which inherits the mask, so that it takes no signal. */
sigset_t signals_block_all(void);
void signals_restore(const sigset_t *before);
/* Blocks SIGTERM, SIGINT and SIGHUP, and returns a descriptor that turns readable on them. */
int daemon_stop_signals(void);
/*
 * Asks for short time slices, which lets this process ahead of busy jobs when it wakes without
 * giving it a larger share. Threads and children inherit that. False asks for the usual ones again.
 */
void process_wake_promptly(bool promptly);
/* For a child that reads a file which may be damaged: it fails plainly, with no core dump. */
void process_exit_on_bad_memory(void);
/* Allows as many descriptors as the hard limit does. */
void daemon_raise_file_limit(void);
/* The descriptor that --ready-fd names, or -1 for NULL. */
int daemon_ready_fd(const char *flag_value);
/* Writes a line to `*fd`, unless it is negative, and only once. */
void daemon_report_ready(int *fd, const char *line);
/* Tells systemd that the service has started, if it asks to be told. */
void daemon_notify_manager(void);

/* Finds one of gpool's programs beside this one, or across from bin to libexec/gpool or back. */
bool program_find(const char *name, struct path *path, struct error *error);
/* The folder that holds sbatch and the other Slurm front ends. */
bool front_ends_find(struct path *folder, struct error *error);
/*
 * Starts a program in a session of its own. Its descriptor i is fds[i], or /dev/null where that
 * is negative; it inherits no others, and no blocked or ignored signal. Returns -1 on failure.
 */
pid_t program_start(char *const argv[], const int *fds, int fd_count, struct error *error);
/* The name of the account that runs this process, or its uid as text. */
const char *account_name(void);

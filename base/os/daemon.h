/* What every daemon needs: a lock on its state folder, stop signals, and reports of readiness. */
#pragma once

#include "base/os/files.h"

/*
 * Creates the state folder and locks it for as long as this process lives. If the lock is held by a
 * process that is exiting, this waits for that process first.
 */
bool daemon_claim(const char *state, struct error *error);
/*
 * Returns the process that holds the state folder's lock, or 0. A process with much memory still
 * holds the lock for some time after it is killed.
 */
pid_t daemon_lock_holder(const char *state);
/* Like daemon_lock_holder, but returns 0 if the holder has been killed or told to stop. */
pid_t daemon_pid(const char *state);
/*
 * Blocks SIGTERM, SIGINT and SIGHUP, and returns a descriptor that turns readable on them. A daemon
 * does not read it, so that the signal stays pending and others can see that the daemon is ending.
 */
int daemon_stop_signals(void);
/* Raises the soft limit on open files to the hard limit. */
void daemon_raise_file_limit(void);
/* Parses the value of --ready-fd. Returns -1 if the flag was not given. */
int daemon_ready_fd(const char *flag_value);
/*
 * Writes a line to `*fd` unless that is negative, and then sets it to -1, so only one is written.
 */
void daemon_report_ready(int *fd, const char *line);
/* Tells systemd that the service has started, if NOTIFY_SOCKET is set. */
void daemon_notify_manager(void);

/* What a program that runs until it is stopped needs: its lock, its signals, its manager. */
#pragma once

#include "base/os/files.h"

/*
 * Makes the state folder and locks it for as long as this process lives. If a process that is
 * ending still holds the lock, this waits for it.
 */
bool daemon_claim(const char *state, struct error *error);
/* The process that holds the state folder's lock, or 0. A large one keeps it long after a kill. */
pid_t daemon_lock_holder(const char *state);
/* The same, but 0 if that process has been killed or told to stop. */
pid_t daemon_pid(const char *state);
/*
 * Blocks SIGTERM, SIGINT and SIGHUP, and returns a descriptor that turns readable on them. A daemon
 * does not read it, so that the signal stays pending and others can see that the daemon is ending.
 */
int daemon_stop_signals(void);
/* Allows as many descriptors as the hard limit does. */
void daemon_raise_file_limit(void);
/* The descriptor that --ready-fd names, or -1 for NULL. */
int daemon_ready_fd(const char *flag_value);
/* Writes a line to `*fd`, unless it is negative, and only once. */
void daemon_report_ready(int *fd, const char *line);
/* Tells systemd that the service has started, if it asks to be told. */
void daemon_notify_manager(void);

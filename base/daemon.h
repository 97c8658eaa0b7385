/* What a program that runs until it is stopped needs: its lock, its signals, its manager. */
#pragma once

#include "base/files.h"

/* Makes the state folder and locks it for as long as this process lives. */
bool daemon_claim(const char *state, struct error *error);
/* The process that holds the state folder's lock, or 0. */
pid_t daemon_pid(const char *state);
/* Blocks SIGTERM, SIGINT and SIGHUP, and returns a descriptor that turns readable on them. */
int daemon_stop_signals(void);
/* Allows as many descriptors as the hard limit does. */
void daemon_raise_file_limit(void);
/* The descriptor that --ready-fd names, or -1 for NULL. */
int daemon_ready_fd(const char *flag_value);
/* Writes a line to `*fd`, unless it is negative, and only once. */
void daemon_report_ready(int *fd, const char *line);
/* Tells systemd that the service has started, if it asks to be told. */
void daemon_notify_manager(void);

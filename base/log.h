/* Logging to standard error, one line for each event, with control characters escaped. */
#pragma once

#include "base/alloc.h"

/*
 * Each line starts with the program's name. A daemon calls this to put the time before that, or a
 * syslog priority if its standard error goes to journald.
 */
void log_timestamps(void);
PRINTF_LIKE(1) void log_line(const char *format, ...);
/* Logs the line and exits with status 1, without running atexit handlers. */
_Noreturn PRINTF_LIKE(1) void die(const char *format, ...);

/* One line an event on standard error, with control characters escaped. */
#pragma once

#include "base/alloc.h"

/* Lines start with the program's name; a daemon's, once it calls log_timestamps, with the time, or
 * for journald with a priority. */
void log_timestamps(void);
PRINTF_LIKE(1) void log_line(const char *format, ...);
_Noreturn PRINTF_LIKE(1) void die(const char *format, ...);

/* One line an event on standard error, with control characters escaped. */
#pragma once

#include "base/alloc.h"

/* Lines start with the program's name; a daemon's with the time once it calls log_timestamps. */
void log_timestamps(void);
PRINTF_LIKE(1) void log_line(const char *format, ...);
_Noreturn PRINTF_LIKE(1) void die(const char *format, ...);

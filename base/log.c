#include "base/log.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

#include "base/text.h"

static bool with_time;

void log_timestamps(void)
{
    /* journald stamps lines itself. */
    with_time = !getenv("JOURNAL_STREAM");
}

static void log_write(const char *format, va_list args)
{
    char raw[2048], shown[4096], stamp[32] = "";
    time_t now = time(NULL);
    struct tm parts;

    vsnprintf(raw, sizeof(raw), format, args);
    text_escape(shown, sizeof(shown), raw);
    if (with_time && gmtime_r(&now, &parts))
        strftime(stamp, sizeof(stamp), "%Y-%m-%dT%H:%M:%SZ ", &parts);
    fprintf(stderr, "%s%s: %s\n", stamp, program_invocation_short_name, shown);
}

void log_line(const char *format, ...)
{
    va_list args;

    va_start(args, format);
    log_write(format, args);
    va_end(args);
}

void die(const char *format, ...)
{
    va_list args;

    va_start(args, format);
    log_write(format, args);
    va_end(args);
    fflush(stdout);
    _exit(EXIT_FAILURE);
}

#include "base/log.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <syslog.h>
#include <time.h>
#include <unistd.h>

#include "base/text.h"

static bool with_time, with_priority;

/*
 * JOURNAL_STREAM must name this process's standard error, since a desktop's terminals inherit it.
 */
static bool writes_to_journal(void)
{
    const char *stream = getenv("JOURNAL_STREAM");
    struct stat info;
    char own[48];

    if (!stream || fstat(STDERR_FILENO, &info) != 0)
        return false;
    snprintf(own, sizeof(own), "%ju:%ju", (uintmax_t)info.st_dev, (uintmax_t)info.st_ino);
    return strcmp(stream, own) == 0;
}

void log_timestamps(void)
{
    /* journald adds its own timestamps. */
    with_priority = writes_to_journal();
    with_time = !with_priority;
}

static void log_write(int priority, const char *format, va_list args)
{
    char raw[2048], shown[4096], stamp[32] = "";
    time_t now = time(NULL);
    struct tm parts;

    vsnprintf(raw, sizeof(raw), format, args);
    text_escape(shown, sizeof(shown), raw);
    if (with_time && gmtime_r(&now, &parts))
        strftime(stamp, sizeof(stamp), "%Y-%m-%dT%H:%M:%SZ ", &parts);
    if (with_priority)
        snprintf(stamp, sizeof(stamp), "<%d>", priority);
    fprintf(stderr, "%s%s: %s\n", stamp, program_invocation_short_name, shown);
}

void log_line(const char *format, ...)
{
    va_list args;

    va_start(args, format);
    log_write(text_starts_with(format, "warning: ") ? LOG_WARNING : LOG_INFO, format, args);
    va_end(args);
}

void die(const char *format, ...)
{
    va_list args;

    va_start(args, format);
    log_write(LOG_ERR, format, args);
    va_end(args);
    fflush(stdout);
    _exit(EXIT_FAILURE);
}

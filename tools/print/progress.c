#include "tools/print/progress.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/parse/units.h"

#define SHOW_EVERY_US (200 * MILLISECOND_US)
#define CLEAR_LINE "\r\033[K"

struct progress progress_start(const char *verb, uint64_t total_bytes)
{
    return (struct progress){verb, total_bytes, clock_steady_us(),
                             isatty(STDERR_FILENO) ? 0 : NEVER_US};
}

void progress_show(void *context, uint64_t bytes)
{
    struct progress *progress = context;
    int64_t now_us = clock_steady_us();

    if (now_us - progress->shown_us < SHOW_EVERY_US)
        return;
    progress->shown_us = now_us;
    progress->is_shown = true;

    double rate = (double)bytes * SECOND_US / (double)MAX(now_us - progress->began_us, 1);

    if (progress->unit && !progress->total_bytes) {
        fprintf(stderr, CLEAR_LINE "%s: %" PRIu64 " %s, %.*f a second\r", progress->verb, bytes,
                progress->unit, rate < 10, rate);
        return;
    }
    bytes = MIN(bytes, progress->total_bytes);
    fprintf(stderr, CLEAR_LINE "%s: %.0f%%, ", progress->verb,
            100 * (double)bytes / (double)MAX(progress->total_bytes, 1));
    if (progress->unit)
        fprintf(stderr, "%" PRIu64 " of %" PRIu64 " %s\r", bytes, progress->total_bytes,
                progress->unit);
    else
        fprintf(stderr, "%s of %s, %s/s\r", format_bytes(bytes).text,
                format_bytes(progress->total_bytes).text, format_bytes((uint64_t)rate).text);
}

void progress_clear(struct progress *progress)
{
    if (progress->is_shown)
        fputs(CLEAR_LINE, stderr);
    progress->is_shown = false;
}

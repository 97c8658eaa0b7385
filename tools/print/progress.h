/* A progress line on standard error. It is shown only if that is a terminal. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct progress {
    const char *verb;
    uint64_t total_bytes; /* with a `unit`, it is in that unit, and 0 if unknown */
    int64_t began_us, shown_us;
    bool is_shown;
    const char *unit; /* what is counted, in the plural; NULL for bytes */
};

struct progress progress_start(const char *verb, uint64_t total_bytes);
/* Redraws the line, at most five times a second. `context` is a struct progress. */
void progress_show(void *context, uint64_t bytes);
void progress_clear(struct progress *progress);

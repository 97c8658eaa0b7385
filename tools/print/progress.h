/* One line on standard error that a transfer or a replay keeps up to date, if that is a terminal.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct progress {
    const char *verb;
    uint64_t total_bytes; /* with a unit, 0 if it is not known */
    int64_t began_us, shown_us;
    bool is_shown;
    const char *unit; /* of what is counted, unless that is bytes */
};

struct progress progress_start(const char *verb, uint64_t total_bytes);
/* Takes a `struct progress`. */
void progress_show(void *context, uint64_t bytes);
void progress_clear(struct progress *progress);

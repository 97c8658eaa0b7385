/* GPU-hours and costs by day and user, which are read by running `gpool usage`. */
#pragma once

#include <pthread.h>
#include <stdint.h>

#include "base/buffer.h"
#include "base/error.h"

enum {
    HISTORY_MOST_DAYS = 366
};

struct history {
    pthread_mutex_t lock;
    struct buffer cached_json;
    uint32_t cached_days;
    int64_t fresh_until_us, failed_us; /* the cache's expiry, and the last failed read */
};

void history_start(struct history *history);
void history_free(struct history *history);
/*
 * Appends the JSON object {"first_day", "days", "rows"} for the last `days` days, including today.
 * Any thread may call this.
 */
bool history_write(struct history *history, uint32_t days, struct buffer *out, struct error *error);

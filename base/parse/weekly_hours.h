/* Hours that repeat each week, like "mon-fri 20:00-08:00, sat-sun". */
#pragma once

#include "base/clock.h"
#include "base/error.h"

enum {
    WEEK_MINUTES = 7 * 24 * 60
};

struct weekly_hours {
    uint8_t open[WEEK_MINUTES / 8]; /* a bit for each minute, from Monday */
};

/*
 * Each item has days, times, or both. Times that cross midnight end on the next day. The empty text
 * means always.
 */
bool weekly_hours_parse(const char *text, struct weekly_hours *hours, struct error *error);

struct opening {
    bool is_open;
    int64_t until_us; /* when that changes, or NEVER_US */
};

struct opening weekly_hours_at(const struct weekly_hours *hours, int32_t utc_offset_s,
                               int64_t now_us);

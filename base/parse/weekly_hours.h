/* Hours that repeat each week, like "mon-fri 20:00-08:00, sat-sun". */
#pragma once

#include "base/clock.h"
#include "base/error.h"

enum {
    WEEK_MINUTES = 7 * 24 * 60
};

struct weekly_hours {
    uint8_t open[WEEK_MINUTES / 8]; /* a bit for each minute of the week, from Monday 00:00 */
};

/*
 * Parses a list whose items each give days, times, or both. A range of times that crosses midnight
 * ends on the next day. Empty text means always.
 */
bool weekly_hours_parse(const char *text, struct weekly_hours *hours, struct error *error);

/* Whether some moment lies within the hours. */
struct opening {
    bool is_open;
    int64_t until_us; /* when is_open next changes, or NEVER_US */
};

struct opening weekly_hours_at(const struct weekly_hours *hours, int32_t utc_offset_s,
                               int64_t now_us);

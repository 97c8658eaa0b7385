/* Moments as people type and read them, in the local time zone. */
#pragma once

#include "base/parse/units.h"

/* Which day a time without a date is on. */
enum tense {
    TENSE_PAST,
    TENSE_FUTURE
};

/*
 * 2027-03-01, 2027-03 (its start), 2027-03-01T14:30[:15], 14:30, now, now+2h, now-7days, yesterday,
 * today, tomorrow. As in Slurm, now+60 counts seconds.
 */
bool parse_moment_us(const char *text, enum tense tense, int64_t now_us, int64_t *moment_us,
                     struct error *error);
/* 2027-03-01 14:30:15 */
struct short_text format_moment(int64_t moment_us);
/* 2027-03-01 14:30:15 CET, for a reader who may be in another time zone than this process. */
struct short_text format_zoned_moment(int64_t moment_us);

enum period_unit {
    PERIOD_DAY,
    PERIOD_WEEK,
    PERIOD_MONTH
};

struct period {
    struct short_text name; /* 2027-03-01, 2027-W09 or 2027-03 */
    int64_t end_us;
};

struct period period_around(enum period_unit unit, int64_t moment_us);

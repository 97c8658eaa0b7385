/* Dates and times as people type and read them, in the local time zone. */
#pragma once

#include "base/parse/units.h"

/*
 * Says which day a time without a date is on: today for TENSE_PAST, and for TENSE_FUTURE tomorrow
 * if that time has already passed today.
 */
enum tense {
    TENSE_PAST,
    TENSE_FUTURE
};

/*
 * Accepts 2027-03-01, 2027-03 (the month's start), 2027-03-01T14:30[:15], 14:30, now, now+2h,
 * now-7days, yesterday, today and tomorrow. As in Slurm, the number in now+60 counts seconds.
 */
bool parse_moment_us(const char *text, enum tense tense, int64_t now_us, int64_t *moment_us,
                     struct error *error);
/* Formats a time like 2027-03-01 14:30:15. */
struct short_text format_moment(int64_t moment_us);
/* Adds the zone, as in 2027-03-01 14:30:15 CET, for a reader who may be in another one. */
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

/* Returns the calendar day, week or month that contains this moment. */
struct period period_around(enum period_unit unit, int64_t moment_us);

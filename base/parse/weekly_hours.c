#include "base/parse/weekly_hours.h"

#include <ctype.h>
#include <string.h>

#define MINUTE_US (60 * SECOND_US)
#define BLANKS " \t"
enum {
    DAY_MINUTES = 24 * 60,
    EPOCH_WEEKDAY = 3 /* 1 January 1970 was a Thursday */
};

/* Takes a day's name, of three letters or more, off the front. Returns -1 if there is none. */
static int take_day(const char **at)
{
    static const char *const days[] = {"monday", "tuesday",  "wednesday", "thursday",
                                       "friday", "saturday", "sunday"};
    size_t len = 0;

    while (isalpha((unsigned char)(*at)[len]))
        len++;
    for (int day = 0; len >= 3 && day < 7; day++) {
        if (strncasecmp(*at, days[day], len) == 0) {
            *at += len;
            return day;
        }
    }
    return -1;
}

/* Takes a time like 8, 08 or 08:30 off the front. Returns the minutes since midnight, or -1. */
static int take_time(const char **at)
{
    size_t digits = strspn(*at, "0123456789");
    long minutes = digits && digits <= 2 ? 60 * strtol(*at, NULL, 10) : -1;

    *at += digits;
    if (minutes >= 0 && **at == ':' && strspn(*at + 1, "0123456789") == 2 && (*at)[1] < '6') {
        minutes += strtol(*at + 1, NULL, 10);
        *at += 3;
    }
    return minutes <= DAY_MINUTES ? (int)minutes : -1;
}

static bool take_dash(const char **at)
{
    const char *dash = *at + strspn(*at, BLANKS);
    bool is_there = *dash == '-';

    *at = is_there ? dash + 1 + strspn(dash + 1, BLANKS) : dash;
    return is_there;
}

static bool take_item(const char **at, struct weekly_hours *hours)
{
    int first = 0, last = 6, from = 0, until = DAY_MINUTES;
    bool has_days = isalpha((unsigned char)**at);

    if (has_days) {
        first = take_day(at);
        last = take_dash(at) ? take_day(at) : first;
        *at += strspn(*at, BLANKS);
    }
    if (!has_days || isdigit((unsigned char)**at)) {
        from = take_time(at);
        until = take_dash(at) ? take_time(at) : -1;
    }
    if (first < 0 || last < 0 || from < 0 || until < 0 || from == until)
        return false;
    for (int day = first; day <= last + (last < first ? 7 : 0); day++) {
        for (int minute = from; minute < until + (until < from ? DAY_MINUTES : 0); minute++) {
            int bit = (day * DAY_MINUTES + minute) % WEEK_MINUTES;

            hours->open[bit / 8] |= (uint8_t)(1 << bit % 8);
        }
    }
    *at += strspn(*at, BLANKS);
    return !**at || **at == ',';
}

bool weekly_hours_parse(const char *text, struct weekly_hours *hours, struct error *error)
{
    memset(hours, *text ? 0 : 0xff, sizeof(*hours));
    for (const char *at = text; *at;) {
        at += strspn(at, BLANKS ",");
        if (!take_item(&at, hours))
            return FAIL(
                error,
                "'%s' is not understood; write hours like 20:00-08:00, or 'mon-fri 18-9, sat-sun'",
                text);
    }
    return true;
}

static bool is_open_in(const struct weekly_hours *hours, int64_t minute)
{
    int64_t bit = (minute + EPOCH_WEEKDAY * DAY_MINUTES) % WEEK_MINUTES;

    return hours->open[bit / 8] >> bit % 8 & 1;
}

struct opening weekly_hours_at(const struct weekly_hours *hours, int32_t utc_offset_s,
                               int64_t now_us)
{
    int64_t offset_us = utc_offset_s * SECOND_US, minute = MAX(now_us + offset_us, 0) / MINUTE_US;
    bool is_open = is_open_in(hours, minute);

    for (int64_t later = minute + 1; later < minute + WEEK_MINUTES; later++)
        if (is_open_in(hours, later) != is_open)
            return (struct opening){is_open, later * MINUTE_US - offset_us};
    return (struct opening){is_open, NEVER_US};
}

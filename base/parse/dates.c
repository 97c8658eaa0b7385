#include "base/parse/dates.h"

#include <string.h>
#include <strings.h>
#include <time.h>

#include "base/clock.h"

enum {
    FIRST_YEAR = 70,
    LAST_YEAR = 300
};

static bool reads_as(const char *text, const char *const *formats, size_t count, struct tm *parts)
{
    for (size_t i = 0; i < count; i++) {
        struct tm trial = *parts;
        const char *rest = strptime(text, formats[i], &trial);

        if (rest && !*rest) {
            *parts = trial;
            return true;
        }
    }
    return false;
}

/* Returns false for a day that its month does not have, or a year that is out of range. */
static bool to_moment(struct tm parts, int days_later, int64_t *moment_us)
{
    int day = parts.tm_mday;

    parts.tm_mday += days_later;
    parts.tm_isdst = -1;
    *moment_us = mktime(&parts) * SECOND_US;
    return (days_later || parts.tm_mday == day) && parts.tm_year >= FIRST_YEAR &&
           parts.tm_year < LAST_YEAR;
}

/* `text` is what follows "now". */
static bool parse_from_now(const char *text, int64_t now_us, int64_t *moment_us,
                           struct error *error)
{
    const char *span = text + (*text != '\0');
    uint32_t seconds = 0;
    bool is_bare = !span[strspn(span, "0123456789")];

    if (*text && !(is_bare ? parse_count(span, 0, DURATION_MAX_S, &seconds, error)
                           : parse_duration_s(span, &seconds, error)))
        return false;
    *moment_us = now_us + (*text == '-' ? -SECOND_US : SECOND_US) * seconds;
    return true;
}

bool parse_moment_us(const char *text, enum tense tense, int64_t now_us, int64_t *moment_us,
                     struct error *error)
{
    static const char *const dates[] = {
        "%Y-%m-%dT%H:%M:%S", "%Y-%m-%d %H:%M:%S", "%Y-%m-%dT%H:%M", "%Y-%m-%d %H:%M",
        "%Y-%m-%d",          "%Y/%m/%d",          "%Y-%m"};
    static const char *const times[] = {"%H:%M:%S", "%H:%M"};
    static const char *const days[] = {"yesterday", "today", "tomorrow"};
    struct tm date = {.tm_mday = 1}, today;

    localtime_r(&(time_t){now_us / SECOND_US}, &today);
    today.tm_hour = today.tm_min = today.tm_sec = 0;
    if (strncasecmp(text, "now", strlen("now")) == 0 && strchr("+-", text[strlen("now")]))
        return parse_from_now(text + strlen("now"), now_us, moment_us, error);
    for (int i = 0; i < (int)ARRAY_LEN(days); i++)
        if (strcasecmp(text, days[i]) == 0)
            return to_moment(today, i - 1, moment_us);
    if (reads_as(text, times, ARRAY_LEN(times), &today) && to_moment(today, 0, moment_us))
        return tense == TENSE_PAST || *moment_us > now_us || to_moment(today, 1, moment_us);
    return (reads_as(text, dates, ARRAY_LEN(dates), &date) && to_moment(date, 0, moment_us) &&
            *moment_us >= 0) ||
           FAIL(error, "'%s' is not a date; write one like 2027-03-01, 2027-03-01T14:30 or now%s",
                text, tense == TENSE_PAST ? "-7days" : "+2h");
}

struct period period_around(enum period_unit unit, int64_t moment_us)
{
    struct period period = {0};
    struct tm parts = {0};

    localtime_r(&(time_t){moment_us / SECOND_US}, &parts);
    strftime(period.name.text, sizeof(period.name.text),
             unit == PERIOD_MONTH  ? "%Y-%m"
             : unit == PERIOD_WEEK ? "%G-W%V"
                                   : "%Y-%m-%d",
             &parts);
    parts.tm_hour = parts.tm_min = parts.tm_sec = 0;
    parts.tm_isdst = -1;
    parts.tm_mon += unit == PERIOD_MONTH;
    parts.tm_mday = unit == PERIOD_MONTH
                        ? 1
                        : parts.tm_mday + (unit == PERIOD_WEEK ? 7 - (parts.tm_wday + 6) % 7 : 1);
    /* Where clocks go back at midnight, mktime can put the next midnight in the past. */
    period.end_us = MAX(mktime(&parts) * SECOND_US, (moment_us / SECOND_US + 1) * SECOND_US);
    return period;
}

static struct short_text format_as(const char *format, int64_t moment_us)
{
    struct short_text out = {"?"};
    struct tm parts;

    if (localtime_r(&(time_t){moment_us / SECOND_US}, &parts))
        strftime(out.text, sizeof(out.text), format, &parts);
    return out;
}

struct short_text format_moment(int64_t moment_us)
{
    return format_as("%F %T", moment_us);
}

struct short_text format_zoned_moment(int64_t moment_us)
{
    return format_as("%F %T %Z", moment_us);
}

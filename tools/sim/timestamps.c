#include "tools/sim/timestamps.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>
#include <time.h>

enum {
    MONTHS = 12,
    FIRST_YEAR = 70,
    LAST_YEAR = 300
};
/* A smaller number would be before 1973, and is refused. A larger one is taken as milliseconds. */
#define LEAST_UNIX_TIME 1e8
#define MOST_UNIX_TIME 1e11

static bool could_be_either(const char *text, unsigned long *first, unsigned long *second)
{
    char *end;

    *first = strtoul(text, &end, 10);
    if (end == text || end - text > 2 || !*end || !strchr("/-", *end) ||
        !isdigit((unsigned char)end[1]))
        return false;
    *second = strtoul(end + 1, NULL, 10);
    return true;
}

enum date_order timestamp_order(const char *text)
{
    unsigned long first, second;

    if (!could_be_either(text, &first, &second))
        return DATES_UNKNOWN;
    return first > MONTHS ? DATES_DAY_FIRST : second > MONTHS ? DATES_MONTH_FIRST : DATES_UNKNOWN;
}

/* Returns the text after the date, or NULL if there is no date. */
static const char *read_date(const char *text, enum date_order order, struct tm *parts)
{
    static const char *const plain[] = {
        "%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d",  "%d.%m.%Y", "%d.%m.%y",     "%d %b %Y",
        "%d-%b-%Y", "%d-%b-%y", "%b %d, %Y", "%b %d %Y", "%a, %d %b %Y", "%Y\u5e74%m\u6708%d\u65e5",
        NULL};
    static const char *const day_first[] = {"%d/%m/%Y", "%d/%m/%y", "%d-%m-%Y", NULL};
    static const char *const month_first[] = {"%m/%d/%Y", "%m/%d/%y", "%m-%d-%Y", NULL};
    unsigned long first, second;

    for (const char *const *format = !could_be_either(text, &first, &second) ? plain
                                     : order == DATES_DAY_FIRST              ? day_first
                                                                             : month_first;
         *format; format++) {
        *parts = (struct tm){0};

        const char *rest = strptime(text, *format, parts);

        if (rest && !isdigit((unsigned char)*rest) && parts->tm_year >= FIRST_YEAR &&
            parts->tm_year < LAST_YEAR)
            return rest;
    }
    return NULL;
}

/* Parses a time of day and its zone, into seconds after the date's midnight in UTC. */
static bool read_time(const char *text, double *seconds)
{
    struct tm parts = {0};
    char *rest = (char *)text + strspn(text, " T,");

    *seconds = 0;
    if (!*rest)
        return true;

    char *after = strptime(rest, "%H:%M:%S", &parts);

    if (!(rest = after ? after : strptime(rest, "%H:%M", &parts)))
        return false;
    if (*rest == '.')
        *seconds = strtod(rest, &rest);
    rest += strspn(rest, " ");
    if (strncasecmp(rest, "AM", 2) == 0 || strncasecmp(rest, "PM", 2) == 0) {
        parts.tm_hour = parts.tm_hour % 12 + (toupper((unsigned char)*rest) == 'P' ? 12 : 0);
        rest += 2 + strspn(rest + 2, " ");
    }
    if (*rest && strcmp(rest, "UTC") != 0 && strcmp(rest, "GMT") != 0 &&
        (!(rest = strptime(rest, "%z", &parts)) || *rest))
        return false;
    *seconds += (double)(parts.tm_hour * 3600 + parts.tm_min * 60 + parts.tm_sec - parts.tm_gmtoff);
    return true;
}

bool timestamp_parse(const char *text, enum date_order order, double *seconds, struct error *error)
{
    unsigned long first, second;
    struct tm parts;
    char *end;
    double number = strtod(text, &end);

    /*
     * These are dates without punctuation. As milliseconds they would be before 2002 or after 2286.
     */
    if (!*end && (end - text == strlen("202703011430") || end - text == strlen("20270301143000")))
        return FAIL(error, "'%s' is no Unix time; write a date like 2027-03-01 14:30:00", text);
    if (*text && !*end) {
        *seconds = number < MOST_UNIX_TIME ? number : number / 1000;
        return (number >= LEAST_UNIX_TIME && *seconds < MOST_UNIX_TIME) ||
               FAIL(error,
                    "'%.80s' is no date or Unix time; format the column as dates, or head it "
                    "arrival_s if it counts seconds",
                    text);
    }
    if (!order && could_be_either(text, &first, &second))
        return FAIL(
            error,
            "in '%.80s' the day or the month could be first; give --dates dmy or --dates mdy",
            text);

    const char *rest = read_date(text, order, &parts);
    int day = rest ? parts.tm_mday : 0;
    bool is_valid = rest && read_time(rest, seconds);

    if (is_valid)
        *seconds += (double)timegm(&parts);
    return (is_valid && parts.tm_mday == day) ||
           FAIL(error, "'%.80s' is not a date; write one like 2027-03-01 14:30:00", text);
}

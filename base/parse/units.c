#include "base/parse/units.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

enum {
    MILLION = 1000000,
    MINUTE_S = 60,
    HOUR_S = 3600,
    DAY_S = 86400
};

/*
 * Reads at most 18 digits, so the value cannot overflow. The caller rejects any digit that is left.
 */
static bool take_digits(const char **text, uint64_t *value)
{
    int count = 0;

    for (*value = 0; isdigit((unsigned char)**text) && count < 18; count++)
        *value = *value * 10 + (uint64_t)(*(*text)++ - '0');
    return count > 0;
}

static bool take_millionths(const char **text, uint64_t *value)
{
    if (!take_digits(text, value) || *value > UINT64_C(1000000) * MILLION)
        return false;
    *value *= MILLION;
    if (**text != '.')
        return true;
    if (!isdigit((unsigned char)*++*text))
        return false;
    for (uint64_t place = MILLION / 10; isdigit((unsigned char)**text); place /= 10)
        *value += place * (uint64_t)(*(*text)++ - '0');
    return true;
}

bool parse_number(const char *text, uint64_t least, uint64_t most, uint64_t *out,
                  struct error *error)
{
    const char *at = text;

    if (!take_digits(&at, out) || *at || *out < least || *out > most)
        return FAIL(error, "'%s' is not a whole number from %" PRIu64 " to %" PRIu64, text, least,
                    most);
    return true;
}

bool parse_count(const char *text, uint32_t least, uint32_t most, uint32_t *out,
                 struct error *error)
{
    uint64_t value;

    if (!parse_number(text, least, most, &value, error))
        return false;
    *out = (uint32_t)value;
    return true;
}

bool parse_signed(const char *text, int32_t most, int32_t *out, struct error *error)
{
    uint32_t size;

    if (!parse_count(text + (*text == '-' || *text == '+'), 0, (uint32_t)most, &size, error))
        return FAIL(error, "'%s' is not a whole number from -%d to %d", text, most, most);
    *out = *text == '-' ? -(int32_t)size : (int32_t)size;
    return true;
}

static bool size_in_mib(const char *at, uint64_t *mib)
{
    static const char units[] = "kmgt";
    uint64_t millionths, kib_per_unit = 1024, scaled;

    if (!take_millionths(&at, &millionths))
        return false;
    at += *at == ' ';
    if (*at) {
        const char *unit = strchr(units, tolower((unsigned char)*at++));

        if (!unit || (*at && strcasecmp(at, "b") != 0 && strcasecmp(at, "ib") != 0))
            return false;
        kib_per_unit = UINT64_C(1) << (10 * (unit - units));
    }
    if (__builtin_mul_overflow(millionths, kib_per_unit, &scaled))
        return false;
    *mib = scaled / (UINT64_C(1024) * MILLION) + (scaled % (UINT64_C(1024) * MILLION) != 0);
    return true;
}

bool parse_size_mib(const char *text, uint64_t *mib, struct error *error)
{
    return size_in_mib(text, mib) ||
           FAIL(error, "'%s' is not a size; write it like 512M, 16G or 1.5T", text);
}

static bool duration_with_units(const char *at, uint64_t *seconds)
{
    static const struct {
        const char *name;
        uint64_t seconds;
    } units[] = {{"days", DAY_S},    {"hours", HOUR_S}, {"hrs", HOUR_S}, {"minutes", MINUTE_S},
                 {"mins", MINUTE_S}, {"seconds", 1},    {"secs", 1}};
    uint64_t total = 0, millionths;

    do {
        size_t len = 0, unit = 0;

        if (!take_millionths(&at, &millionths))
            return false;
        at += *at == ' ';
        while (isalpha((unsigned char)at[len]))
            len++;
        while (unit < ARRAY_LEN(units) && strncasecmp(at, units[unit].name, len) != 0)
            unit++;
        if (!len || unit == ARRAY_LEN(units) ||
            __builtin_mul_overflow(millionths, units[unit].seconds, &millionths) ||
            __builtin_add_overflow(total, millionths, &total))
            return false;
        at += len + (at[len] == ' ');
    } while (*at);
    *seconds = total / MILLION + (total % MILLION != 0);
    return true;
}

static bool duration_as_clock(const char *at, uint64_t *seconds)
{
    static const uint64_t scale[] = {HOUR_S, MINUTE_S, 1};
    uint64_t days = 0, fields[3];
    size_t count = 0;
    bool has_days = strchr(at, '-');

    if (has_days && (!take_digits(&at, &days) || *at++ != '-' || days > UINT32_MAX))
        return false;
    while (*at || (!count && !has_days)) {
        if (count == 3 || (count && *at++ != ':') || !take_digits(&at, &fields[count]) ||
            fields[count] > UINT32_MAX)
            return false;
        count++;
    }
    /* Without days, one field means minutes, and two mean minutes and seconds. */
    size_t first = has_days || count == 3 ? 0 : 1;

    *seconds = days * DAY_S;
    for (size_t i = 0; i < count; i++)
        *seconds += fields[i] * scale[first + i];
    return true;
}

bool parse_duration_s(const char *text, uint32_t *seconds, struct error *error)
{
    uint64_t value = 0;
    bool unlimited = strcasecmp(text, "unlimited") == 0 || strcasecmp(text, "infinite") == 0 ||
                     strcmp(text, "-1") == 0;

    if (!unlimited && !duration_as_clock(text, &value) && !duration_with_units(text, &value))
        return FAIL(error, "'%s' is not a duration; write it like 90s, 2h30m or 1-12:00:00", text);
    if (value > DURATION_MAX_S)
        return FAIL(error, "'%s' is longer than ten years; write a shorter duration", text);
    *seconds = (uint32_t)value;
    return true;
}

struct short_text format_size(uint64_t mib)
{
    struct short_text out;
    bool tera = mib >= UINT64_C(1024) * 1024;
    uint64_t unit = tera ? UINT64_C(1024) * 1024 : 1024;
    /* Round down, so that a user can ask for a size that is shown as available. */
    uint64_t tenths = mib * 10 / unit;

    if (mib < 1024)
        snprintf(out.text, sizeof(out.text), "%" PRIu64 "M", mib);
    else if (tenths % 10 == 0 || tenths >= 1000)
        snprintf(out.text, sizeof(out.text), "%" PRIu64 "%c", tenths / 10, tera ? 'T' : 'G');
    else
        snprintf(out.text, sizeof(out.text), "%" PRIu64 ".%u%c", tenths / 10,
                 (unsigned)(tenths % 10), tera ? 'T' : 'G');
    return out;
}

struct short_text format_bytes(uint64_t bytes)
{
    struct short_text out;
    int power = 0;

    while (power < 4 && bytes >> (10 * (power + 1)))
        power++;
    if (power)
        snprintf(out.text, sizeof(out.text), "%.1f %ciB",
                 (double)bytes / (double)(UINT64_C(1) << (10 * power)), "KMGT"[power - 1]);
    else
        snprintf(out.text, sizeof(out.text), "%" PRIu64 " B", bytes);
    return out;
}

struct short_text format_duration(uint64_t seconds)
{
    struct short_text out;
    unsigned h = seconds / HOUR_S % 24, m = seconds / MINUTE_S % 60, s = seconds % 60;

    if (seconds >= DAY_S)
        snprintf(out.text, sizeof(out.text), "%" PRIu64 "-%02u:%02u:%02u", seconds / DAY_S, h, m,
                 s);
    else if (h)
        snprintf(out.text, sizeof(out.text), "%u:%02u:%02u", h, m, s);
    else
        snprintf(out.text, sizeof(out.text), "%u:%02u", m, s);
    return out;
}

const char *plural(uint64_t count)
{
    return count == 1 ? "" : "s";
}

#include "tools/client/loan_zone.h"

#include <string.h>
#include <time.h>
#include <unistd.h>

#include "base/os/files.h"
#include "proto/model/loan.h"

#define ZONE_FOLDER "zoneinfo/"
#define YEAR_S (INT64_C(366) * DAY_S)
enum {
    HOUR_S = 3600,
    DAY_S = 24 * HOUR_S,
    YEARS_AHEAD = 60
};

static int32_t offset_at(int64_t time_s)
{
    struct tm parts = {0};

    localtime_r(&(time_t){time_s}, &parts);
    return (int32_t)parts.tm_gmtoff;
}

/*
 * Given two times with different UTC offsets, returns the first second that has the later offset.
 */
static int64_t change_between(int64_t before_s, int64_t after_s)
{
    while (after_s - before_s > 1) {
        int64_t middle_s = before_s + (after_s - before_s) / 2;

        *(offset_at(middle_s) == offset_at(before_s) ? &before_s : &after_s) = middle_s;
    }
    return after_s;
}

/* libc cannot list a zone's clock changes, so this finds them by sampling. */
static void list_changes(struct arena *arena, Loan *loan)
{
    /* Start in the past, because other machines' clocks may be behind this one. */
    int64_t now_s = clock_wall_us() / SECOND_US, at_s = now_s - YEAR_S;

    tzset();

    int32_t offset_s = loan->utc_offset_s = offset_at(at_s);

    loan->clock_changes = ARENA_ARRAY(arena, ClockChange *, LOAN_MOST_CLOCK_CHANGES);
    loan->n_clock_changes = 0;
    while (at_s < now_s + YEARS_AHEAD * YEAR_S && loan->n_clock_changes < LOAN_MOST_CLOCK_CHANGES) {
        int64_t next_s = at_s + (at_s < now_s + YEAR_S ? HOUR_S : DAY_S);

        if (offset_at(next_s) != offset_s) {
            ARENA_NEW(arena, ClockChange, change, CLOCK_CHANGE__INIT);

            next_s = change->at_s = change_between(at_s, next_s);
            offset_s = change->utc_offset_s = offset_at(next_s);
            loan->clock_changes[loan->n_clock_changes++] = change;
        }
        at_s = next_s;
    }
}

static bool is_in_database(const char *zone)
{
    const char *folder = getenv("TZDIR");

    return *zone &&
           path_exists(path_format("%s/%s", folder ? folder : "/usr/share/zoneinfo", zone).text);
}

/* Returns a name like Europe/Berlin, or "" if TZ is not set and /etc/localtime is not a link. */
static char *local_zone(struct arena *arena)
{
    const char *name = getenv("TZ");
    char target[PATH_MAX] = "";

    if (!name && readlink("/etc/localtime", target, sizeof(target) - 1) < 0)
        return "";
    name = name ? name + (*name == ':') : target;
    if (strstr(name, ZONE_FOLDER))
        name = strstr(name, ZONE_FOLDER) + strlen(ZONE_FOLDER);
    return arena_strdup(arena, name);
}

/* libc silently takes an unknown zone for UTC, so TZ is checked here. */
static bool tz_is_understood(struct error *error)
{
    const char *name = getenv("TZ");

    name = name ? name + (*name == ':') : "";

    bool is_rule = strpbrk(name, "0123456789") && strcspn(name, "/") >= strcspn(name, ",");

    return !*name || strcmp(name, "UTC") == 0 || is_rule ||
           (*name == '/' ? path_exists(name) : is_in_database(name)) ||
           FAIL(error,
                "this machine does not know the time zone '%s' that TZ names; write one like "
                "Europe/Berlin, or install tzdata",
                name);
}

bool loan_zone_take_local(struct arena *arena, Loan *loan, struct error *error)
{
    loan->time_zone = *loan->hours ? local_zone(arena) : "";
    loan->n_clock_changes = 0;
    loan->utc_offset_s = 0;
    if (*loan->hours)
        list_changes(arena, loan);
    return !*loan->hours || tz_is_understood(error);
}

void loan_zone_renew(struct arena *arena, Loan *loan)
{
    if (!is_in_database(loan->time_zone))
        return;

    const char *own = getenv("TZ");

    own = own ? arena_strdup(arena, own) : NULL;
    setenv("TZ", loan->time_zone, true);
    list_changes(arena, loan);
    if (own)
        setenv("TZ", own, true);
    else
        unsetenv("TZ");
    tzset();
}

#include "tools/web/history.h"

#include <string.h>
#include <time.h>

#include "base/clock.h"
#include "base/parse/units.h"
#include "tools/client/subcommand.h"

enum {
    /*
     * A result is reused until this many times its reading time has passed, so that many open pages
     * cannot keep the broker busy.
     */
    PAUSE_PER_WORK = 20,
    NOON = 12
};

void history_start(struct history *history)
{
    *history = (struct history){PTHREAD_MUTEX_INITIALIZER};
}

void history_free(struct history *history)
{
    buffer_free(&history->cached_json);
}

static struct short_text day_before(uint32_t days)
{
    struct short_text text;
    struct tm day;

    localtime_r(&(time_t){time(NULL)}, &day);
    day.tm_mday -= (int)days;
    day.tm_hour = NOON;
    mktime(&day);
    strftime(text.text, sizeof(text.text), "%F", &day);
    return text;
}

static bool read_usage(struct history *history, uint32_t days)
{
    struct short_text first = day_before(days - 1);
    int64_t began_us = clock_steady_us();
    struct subcommand child;

    subcommand_start(
        &child,
        (const char *[]){"usage", "--by", "day,user", "--since", first.text, "--json", NULL},
        false);
    while (child.pid)
        subcommand_read(&child, SIZE_MAX);

    bool is_read = !child.has_failed;

    if (is_read) {
        buffer_truncate(&history->cached_json, 0);
        buffer_printf(&history->cached_json, "{\"first_day\": \"%s\", \"days\": %u, \"rows\": %s}",
                      first.text, days, buffer_text(&child.output));
        history->cached_days = days;
        history->fresh_until_us = began_us + PAUSE_PER_WORK * (clock_steady_us() - began_us);
    }
    if (!is_read)
        history->failed_us = clock_steady_us();
    subcommand_free(&child);
    return is_read;
}

bool history_write(struct history *history, uint32_t days, struct buffer *out, struct error *error)
{
    int64_t asked_us = clock_steady_us();

    pthread_mutex_lock(&history->lock);

    /* A request that waited for the lock while a read failed does not try again. */
    bool is_read = (days == history->cached_days && clock_steady_us() < history->fresh_until_us) ||
                   (history->failed_us < asked_us && read_usage(history, days));

    if (is_read)
        buffer_add(out, history->cached_json.data, history->cached_json.len);
    pthread_mutex_unlock(&history->lock);
    return is_read ||
           FAIL(error, "the broker did not report the usage; 'gpool web' has logged why");
}

/* The tab of recent events, with the newest first. */
#include "tools/console/tab.h"

static const struct column columns[] = {{"TIME"}, {"EVENT", 20}};

static size_t count(const struct view *view)
{
    return view->events.len;
}

static const Event *event_at(const struct view *view, size_t item)
{
    return view->events.items[view->events.len - 1 - item];
}

static struct value value(const struct view *view, size_t item, int column, struct arena *scratch)
{
    const Event *event = event_at(view, item);

    (void)scratch;
    return column ? text_value(event->text) : (struct value){VALUE_MOMENT, NULL, event->time_us};
}

/* An event's number is not enough, because the numbers start again when the broker restarts. */
static uint64_t identity(const struct view *view, size_t item)
{
    return (uint64_t)event_at(view, item)->time_us + event_at(view, item)->number;
}

static struct subject subject(const struct view *view, size_t item, size_t map_cell)
{
    (void)map_cell;
    return (struct subject){event_at(view, item)->job_id};
}

static void describe(const struct view *view, size_t item, size_t map_cell, struct pen *pen)
{
    (void)map_cell;
    pen_put(pen, STYLE_PLAIN, event_at(view, item)->text);
}

const struct tab tab_events = {
    .title = "Events",
    .hints = "Enter job  l log",
    .operator_hints = "",
    .when_empty = "Nothing has happened since the broker started.",
    .columns = columns,
    .column_count = ARRAY_LEN(columns),
    .count = count,
    .value = value,
    .identity = identity,
    .subject = subject,
    .describe = describe,
};

/* The tab of unfinished jobs: first the running ones, and then the waiting ones in queue order. */
#include <inttypes.h>

#include "base/clock.h"
#include "tools/console/tab.h"

enum {
    ID,
    USER,
    NAME,
    STATE,
    ORDINAL,
    PRIORITY,
    GPUS,
    TIME,
    LIMIT,
    WHERE,
    COLUMN_COUNT
};

static const struct column columns[COLUMN_COUNT] = {
    {">ID"},           {"USER", 6}, {"NAME", 12},     {"STATE"},          {">ORD"},
    {">PRIO", 0, 100}, {"GPUS", 7}, {">TIME", 0, 70}, {">LIMIT", 0, 110}, {"NODE/REASON", 20}};

static size_t count(const struct view *view)
{
    return view->jobs.len;
}

static struct value value(const struct view *view, size_t item, int column, struct arena *scratch)
{
    const struct view_job *job = view->queue[item];
    bool runs = job->place.section == SECTION_RUNNING;

    switch (column) {
    case ID:
        return count_value((int64_t)job->place.id);
    case USER:
        return text_value(job->user);
    case NAME:
        return text_value(job->in_array ? arena_printf(scratch, "%s[%u]", job->name, job->index)
                                        : job->name);
    case STATE:
        return (struct value){VALUE_TEXT, runs ? "RUNNING" : "PENDING", 0,
                              runs                                    ? STYLE_GOOD
                              : job->place.section == SECTION_WAITING ? STYLE_PLAIN
                                                                      : STYLE_FAINT};
    case ORDINAL:
        return count_value(job->ordinal);
    case PRIORITY:
        return (struct value){VALUE_NUMBER, .number = job->priority};
    case GPUS:
        return (struct value){job->gpus ? VALUE_NUMBER : VALUE_NONE,
                              tab_short_model(job->gpu_model), job->gpus};
    case TIME:
        return (struct value){
            VALUE_SECONDS, NULL,
            (runs ? view_job_ran_us(view, job) : MAX(view_now_us(view) - job->submitted_us, 0)) /
                SECOND_US,
            runs ? STYLE_PLAIN : STYLE_FAINT};
    case LIMIT:
        return (struct value){job->time_limit_s ? VALUE_SECONDS : VALUE_NONE, NULL,
                              job->time_limit_s};
    default:
        return text_value(runs && *job->reason
                              ? arena_printf(scratch, "%s: %s", job->node, job->reason)
                          : runs ? job->node
                                 : job->reason);
    }
}

static uint64_t identity(const struct view *view, size_t item)
{
    return view->queue[item]->place.id;
}

static struct subject subject(const struct view *view, size_t item, size_t map_cell)
{
    (void)map_cell;
    return (struct subject){view->queue[item]->place.id};
}

static void describe(const struct view *view, size_t item, size_t map_cell, struct pen *pen)
{
    const struct view_job *job = view->queue[item];

    (void)map_cell;
    pen_print(pen, STYLE_STRONG, "%" PRIu64 ": ", job->place.id);
    if (job->priority)
        pen_print(pen, STYLE_PLAIN, "priority %d; ", job->priority);
    pen_put(pen, STYLE_PLAIN, *job->reason ? job->reason : job->name);
}

const struct tab tab_queue = {
    .title = "Queue",
    .hints = "Enter why  l log",
    .operator_hints = "c cancel  h hold  p priority",
    .when_empty = "No job runs or waits.",
    .columns = columns,
    .column_count = COLUMN_COUNT,
    .count = count,
    .value = value,
    .identity = identity,
    .subject = subject,
    .describe = describe,
};

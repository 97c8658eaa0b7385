#include "tools/sim/trace.h"

#include <math.h>
#include <string.h>
#include <uthash.h>

#include "base/log.h"
#include "tools/sim/trace_format.h"

enum {
    MOST_TITLE_ROWS = 20
};

static unsigned size_hash(const struct trace_job *job)
{
    const double content[] = {job->run_s, job->gpus, job->cpus};
    uint8_t bytes[sizeof(content)];
    unsigned hash;

    memcpy(bytes, content, sizeof(bytes));
    HASH_VALUE(bytes, sizeof(bytes), hash);
    return hash;
}

/*
 * Jobs that arrive at once are ordered by their content, so that the order of the rows does not
 * matter. A hash stands in for their size, so that short jobs are not favoured. A batch's jobs stay
 * together.
 */
static int by_arrival(const void *a, const void *b)
{
    const struct trace_job *x = a, *y = b;

    if (x->arrival_s != y->arrival_s)
        return COMPARE(x->arrival_s, y->arrival_s);

    const int orders[] = {strcmp(*x->batch ? x->user : "", *y->batch ? y->user : ""),
                          strcmp(x->batch, y->batch),
                          COMPARE(x->number, y->number),
                          COMPARE(size_hash(x), size_hash(y)),
                          strcmp(x->user, y->user),
                          strcmp(x->name, y->name),
                          COMPARE(x->limit_s, y->limit_s),
                          COMPARE(x->estimate_s, y->estimate_s),
                          strcmp(x->needs, y->needs),
                          COMPARE(x->line, y->line)};

    for (size_t i = 0; i < ARRAY_LEN(orders); i++)
        if (orders[i])
            return orders[i];
    return 0;
}

static void put_in_order(struct trace *trace, bool is_one_batch)
{
    double first_s = INFINITY;

    VEC_EACH (job, trace->jobs)
        first_s = job->fault ? first_s : MIN(first_s, job->arrival_s);
    VEC_EACH (job, trace->jobs) {
        job->number = is_one_batch ? job->arrival_s : job->number;
        job->arrival_s = is_one_batch ? 0 : MAX(job->arrival_s - first_s, 0);
        job->batch = is_one_batch ? "all" : job->batch;
        trace->has_gpus |= job->gpus > 0;
    }
    qsort(trace->jobs.items, trace->jobs.len, sizeof(struct trace_job), by_arrival);
}

static const struct trace_format *find_format(struct rows *rows)
{
    static const struct trace_format *const formats[] = {&format_swf, &format_columns,
                                                         &format_gavel};

    for (int titles = 0; titles <= MOST_TITLE_ROWS && rows_next(rows); titles++) {
        for (size_t i = 0; i < ARRAY_LEN(formats); i++) {
            if (!formats[i]->starts(rows))
                continue;
            if (titles)
                log_line("%s: the %d rows before line %zu are taken for a title", rows->path,
                         titles, rows->line);
            return formats[i];
        }
    }
    return NULL;
}

bool trace_read(struct trace *trace, const char *path, const struct trace_options *options,
                struct error *error)
{
    struct rows rows;
    bool is_open = rows_open(&rows, path, error);
    const struct trace_format *format = is_open ? find_format(&rows) : NULL;

    *trace = (struct trace){path, .usual_model = ""};
    if (is_open && !format) {
        rows_rewind(&rows);
        error_set(error, rows_next(&rows)
                             ? "this starts neither an SWF log (18 numbers), a Gavel trace (7 "
                               "cells), nor a table with a "
                               "column for each job's arrival (submitted_at, timestamp or "
                               "arrival_s) and run time (elapsed_s, duration or run_s)"
                             : "the file is empty");
        rows_locate_error(&rows, error);
    }

    bool is_read = format && format->read(trace, &rows, options, error) &&
                   (trace->jobs.len || FAIL(error, "%s has no jobs", path));

    if (is_read)
        put_in_order(trace, options->is_one_batch);
    rows_close(&rows);
    return is_read;
}

void trace_free(struct trace *trace)
{
    VEC_FREE(trace->jobs);
    arena_free(&trace->arena);
}

bool trace_share_batch(const struct trace_job *a, const struct trace_job *b)
{
    return *a->batch && a->arrival_s == b->arrival_s && strcmp(a->batch, b->batch) == 0 &&
           strcmp(a->user, b->user) == 0;
}

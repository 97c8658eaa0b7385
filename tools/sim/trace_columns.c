/*
 * Reads tables with named columns: the Philly trace, `gpool usage --csv` and synthetic workloads.
 */
#include <string.h>

#include "base/lists.h"
#include "base/log.h"
#include "base/parse/units.h"
#include "base/text.h"
#include "proto/model/inventory.h"
#include "tools/sim/trace_format.h"

enum column {
    SUBMITTED,
    ARRIVAL,
    STARTED,
    RUN,
    ESTIMATE,
    LIMIT,
    GPUS,
    CPUS,
    MEM,
    SEND,
    JOB,
    ATTEMPT,
    USER,
    SITE,
    NAME,
    BATCH,
    RAN_ON,
    NEEDS,
    COLUMN_COUNT
};

/* The headings that each column may have. If a file has several of them, the first here is used. */
static const char *const headings[COLUMN_COUNT] = {[SUBMITTED] = "submitted_at timestamp",
                                                   [ARRIVAL] = "arrival_s",
                                                   [STARTED] = "started_at",
                                                   [RUN] = "elapsed_s duration run_s",
                                                   [ESTIMATE] = "estimate_s",
                                                   [LIMIT] = "time_limit_s",
                                                   [GPUS] = "gpus num_gpus",
                                                   [CPUS] = "cpus",
                                                   [MEM] = "mem_mib",
                                                   [SEND] = "send_mib",
                                                   [JOB] = "job",
                                                   [ATTEMPT] = "attempt",
                                                   [USER] = "user cluster",
                                                   [SITE] = "user_site",
                                                   [NAME] = "name",
                                                   [BATCH] = "batch",
                                                   [RAN_ON] = "gpu_model",
                                                   [NEEDS] = "needs_model"};

/* These headers are assumed for a file that has none, by its number of columns. */
#define PHILLY_HEADER "timestamp duration num_gpus gpu_time cluster"
#define USAGE_HEADER                                                                               \
    "job attempt name user account partition qos site node state submitted_at started_at "         \
    "ended_at elapsed_s time_limit_s gpus gpu_model cpus mem_mib"
#define USAGE_MONEY_HEADER "gpu_equivalents price gpu_hours busy_gpu_hours cost currency"
enum {
    PHILLY_COLUMNS = 5,
    USAGE_LEAST_COLUMNS = 24,
    USAGE_MOST_COLUMNS = 25
};
#define ABSENT SIZE_MAX

struct columns {
    size_t places[COLUMN_COUNT];
    size_t width; /* 0 if there is no header */
    enum date_order dates;
};

static bool read_header(const struct rows *rows, struct columns *columns)
{
    for (int column = 0; column < COLUMN_COUNT; column++) {
        const char *rest = headings[column];
        struct short_text heading;

        columns->places[column] = ABSENT;
        for (struct list_item item; columns->places[column] == ABSENT && list_next(&rest, &item);) {
            snprintf(heading.text, sizeof(heading.text), "%.*s", (int)item.len, item.text);
            for (size_t place = rows->cells.len; place-- > 0;)
                if (rows_is_heading(rows, place, heading.text))
                    columns->places[column] = place;
        }
    }
    columns->width = rows->cells.len;
    return columns->places[RUN] != ABSENT &&
           (columns->places[SUBMITTED] != ABSENT || columns->places[ARRIVAL] != ABSENT);
}

static bool assume_header(const struct rows *rows, struct columns *columns)
{
    size_t count = rows->cells.len;
    bool is_philly = count == PHILLY_COLUMNS && rows_is_number(rows, 1) && rows_is_number(rows, 2);
    bool is_usage =
        count >= USAGE_LEAST_COLUMNS && count <= USAGE_MOST_COLUMNS && rows_is_number(rows, 0);
    struct rows header = {0};

    for (char *rest = arena_strdup(&header.arena, is_philly ? PHILLY_HEADER : USAGE_HEADER); rest;)
        VEC_PUSH(header.cells, strsep(&rest, " "));
    read_header(&header, columns);
    columns->width = 0;
    VEC_FREE(header.cells);
    arena_free(&header.arena);
    return is_philly || is_usage;
}

static bool starts(const struct rows *rows)
{
    struct columns columns;

    return read_header(rows, &columns) || assume_header(rows, &columns);
}

static bool has(const struct rows *rows, const struct columns *columns, enum column column)
{
    return columns->places[column] != ABSENT && !rows_is_absent(rows, columns->places[column]);
}

static bool read_numbers(const struct rows *rows, const struct columns *columns,
                         struct trace_job *job, struct error *error)
{
    static const char *const names[] = {
        [ARRIVAL] = "the arrival",  [RUN] = "the run time", [ESTIMATE] = "the estimate",
        [LIMIT] = "the time limit", [MEM] = "the memory",   [SEND] = "the size of its files"};
    const size_t *places = columns->places;
    double values[ARRAY_LEN(names)] = {0};
    uint32_t attempt = 1;

    for (enum column i = 0; i < ARRAY_LEN(names); i++)
        if (names[i] &&
            (has(rows, columns, i) || i == RUN || (i == ARRIVAL && places[SUBMITTED] == ABSENT)) &&
            !trace_number(rows, places[i], names[i], 0, TRACE_MOST_S, &values[i], error))
            return false;
    job->arrival_s = values[ARRIVAL];
    job->run_s = values[RUN];
    job->estimate_s = values[ESTIMATE];
    job->limit_s = (uint32_t)MIN(values[LIMIT], DURATION_MAX_S);
    job->mem_mib = (uint64_t)values[MEM];
    job->send_mib = (uint64_t)values[SEND];
    job->gpus = places[GPUS] == ABSENT && places[CPUS] == ABSENT;
    if ((places[GPUS] != ABSENT &&
         !trace_count(rows, places[GPUS], "the GPUs", NODE_MOST_CPUS, &job->gpus, error)) ||
        (has(rows, columns, CPUS) &&
         !trace_count(rows, places[CPUS], "the cores", NODE_MOST_CPUS, &job->cpus, error)) ||
        (has(rows, columns, ATTEMPT) &&
         !trace_count(rows, places[ATTEMPT], "the attempt", UINT16_MAX, &attempt, error)))
        return false;
    if (rows_is_number(rows, places[JOB]) && !rows_number(rows, places[JOB], &job->number, error))
        return false;
    /*
     * A later attempt of a requeued job is replayed as a job that arrives when that attempt began.
     */
    return places[SUBMITTED] == ABSENT ||
           timestamp_parse(
               rows_cell(rows,
                         places[attempt > 1 && has(rows, columns, STARTED) ? STARTED : SUBMITTED]),
               columns->dates, &job->arrival_s, error);
}

static bool read_job(struct trace *trace, const struct rows *rows, const struct columns *columns,
                     struct error *error)
{
    struct trace_job job = trace_job_at(rows);
    const char **texts[COLUMN_COUNT] = {
        [USER] = &job.user,   [SITE] = &job.site,     [NAME] = &job.name,
        [BATCH] = &job.batch, [RAN_ON] = &job.ran_on, [NEEDS] = &job.needs};

    if (columns->width && rows->cells.len > columns->width)
        return FAIL(
            error,
            "it has %zu cells, and the header %zu; put quotes around a cell that holds a '%c'",
            rows->cells.len, columns->width, rows->separator);
    if (!read_numbers(rows, columns, &job, error))
        return false;
    for (enum column i = 0; i < COLUMN_COUNT; i++) {
        if (!texts[i] || !*rows_cell(rows, columns->places[i]))
            continue;

        char *text = arena_strdup(&trace->arena, rows_cell(rows, columns->places[i]));

        text_repair(text);
        *texts[i] = text;
    }
    /* What a grid's user submitted within one second was most likely one array or batch. */
    if (columns->places[ATTEMPT] != ABSENT && columns->places[BATCH] == ABSENT)
        job.batch = "at once";
    VEC_PUSH(trace->jobs, job);
    return true;
}

/*
 * Looks for a date whose day and month cannot be confused, which gives the order for the whole
 * file. Returns to the current row afterwards.
 */
static enum date_order find_date_order(struct rows *rows, size_t place)
{
    enum date_order order = timestamp_order(rows_cell(rows, place));
    size_t line = rows->line;

    while (!order && rows_next(rows))
        order = timestamp_order(rows_cell(rows, place));
    for (rows_rewind(rows); rows_next(rows) && rows->line < line;)
        continue;
    return order;
}

/* A heading that is misspelt would otherwise change the result unseen. */
static void mention_unused(const struct rows *rows, const struct columns *columns)
{
    for (size_t place = 0; place < rows->cells.len; place++) {
        const char *heading = rows_cell(rows, place);
        bool is_known =
            !*heading || list_has(PHILLY_HEADER " " USAGE_HEADER " " USAGE_MONEY_HEADER, heading);

        for (int column = 0; column < COLUMN_COUNT; column++)
            is_known |= columns->places[column] == place;
        if (!is_known)
            log_line("%s: the column '%.80s' is not used", rows->path, heading);
    }
}

static bool read_table(struct trace *trace, struct rows *rows, const struct trace_options *options,
                       struct error *error)
{
    struct columns columns, again;

    if (read_header(rows, &columns))
        mention_unused(rows, &columns);
    else
        assume_header(rows, &columns);
    columns.dates =
        options->dates ? options->dates : find_date_order(rows, columns.places[SUBMITTED]);
    do {
        /* Files that were joined have their header several times. */
        if (!rows_is_number(rows, columns.places[RUN]) && read_header(rows, &again)) {
            again.dates = columns.dates;
            columns = again;
        } else if (!read_job(trace, rows, &columns, error)) {
            return rows_locate_error(rows, error);
        }
    } while (rows_next(rows));
    return true;
}

const struct trace_format format_columns = {starts, read_table};

/*
 * Reads Gavel's traces. A job's run time on a model is its steps divided by its throughput there.
 */
#include <string.h>

#include "base/os/files.h"
#include "base/text.h"
#include "proto/model/inventory.h"
#include "tools/sim/trace_format.h"

#define USUAL_TABLE "gavel-throughputs.tsv"
enum {
    TYPE = 0,
    STEPS = 4,
    ARRIVAL = 5,
    GPUS = 6,
    FIELD_COUNT = 7
};
enum {
    MOST_MODELS = 16
};

struct throughput {
    char *type;
    uint32_t gpus;
    double steps_per_s[MOST_MODELS];
};

struct throughputs {
    const char *models[MOST_MODELS];
    size_t places[MOST_MODELS], model_count, type_place, gpus_place;
    VEC(struct throughput) all;
};

static bool starts(const struct rows *rows)
{
    return rows->cells.len == FIELD_COUNT && !rows_is_number(rows, TYPE) &&
           rows_is_number(rows, STEPS) + rows_is_number(rows, ARRIVAL) +
                   rows_is_number(rows, GPUS) >=
               2;
}

/* A gpool job's GPUs are on one node, so Gavel's "unconsolidated" columns are ignored. */
static bool read_header(struct arena *arena, const struct rows *rows, struct throughputs *table,
                        struct error *error)
{
    table->model_count = 0;
    table->type_place = table->gpus_place = SIZE_MAX;
    for (size_t place = 0; place < rows->cells.len && table->model_count < MOST_MODELS; place++) {
        const char *heading = rows_cell(rows, place);

        if (rows_is_heading(rows, place, "job_type")) {
            table->type_place = place;
        } else if (rows_is_heading(rows, place, "gpus") ||
                   rows_is_heading(rows, place, "scale_factor")) {
            table->gpus_place = place;
        } else if (strpbrk(heading, "0123456789") && !strcasestr(heading, "unconsolidated")) {
            table->places[table->model_count] = place;
            table->models[table->model_count++] =
                arena_copy(arena, heading, strcspn(heading, "(["));
        }
    }
    return (table->type_place != SIZE_MAX && table->gpus_place != SIZE_MAX && table->model_count) ||
           FAIL(error,
                "the header must have job_type, gpus, and a GPU model for each other column");
}

static bool has_number(const struct rows *rows)
{
    for (size_t place = 0; place < rows->cells.len; place++)
        if (rows_is_number(rows, place))
            return true;
    return false;
}

static bool read_throughput(struct arena *arena, const struct rows *rows, struct throughputs *table,
                            struct error *error)
{
    struct throughput each = {arena_strdup(arena, rows_cell(rows, table->type_place))};

    if (!trace_count(rows, table->gpus_place, "the GPUs", NODE_MOST_CPUS, &each.gpus, error))
        return false;
    for (size_t i = 0; i < table->model_count; i++)
        if (!rows_is_absent(rows, table->places[i]) &&
            !trace_number(rows, table->places[i], table->models[i], 0, TRACE_MOST_S,
                          &each.steps_per_s[i], error))
            return false;
    VEC_PUSH(table->all, each);
    return true;
}

static bool read_table(struct arena *arena, const char *path, struct throughputs *table,
                       struct error *error)
{
    struct rows rows;
    bool is_valid = rows_open(&rows, path, error) ||
                    FAIL(error, "%s; --throughputs names a Gavel trace's table", error->text);

    *table = (struct throughputs){{"k80", "p100", "v100"}, {2, 3, 4}, 3, 0, 1};
    while (is_valid && rows_next(&rows)) {
        if (rows.cells.len > 2 && !has_number(&rows))
            is_valid = read_header(arena, &rows, table, error) || rows_locate_error(&rows, error);
        else if (table->all.len || rows.cells.len > 2)
            is_valid =
                read_throughput(arena, &rows, table, error) || rows_locate_error(&rows, error);
    }
    rows_close(&rows);
    return is_valid &&
           (table->all.len ||
            FAIL(error,
                 "%s has no rows of a job type, its GPUs and its steps a second on each model",
                 path));
}

static void find_run_times(struct arena *arena, const struct throughputs *table, double steps,
                           struct trace_job *job)
{
    struct model_seconds *times = ARENA_ARRAY(arena, struct model_seconds, table->model_count + 1);

    job->fault = "the table has no throughput for its type on so many GPUs";
    VEC_EACH (each, table->all) {
        if (each->gpus != job->gpus || strcasecmp(each->type, job->name) != 0)
            continue;
        for (size_t i = 0; i < table->model_count; i++) {
            double seconds =
                each->steps_per_s[i] > 0 ? MIN(steps / each->steps_per_s[i], TRACE_MOST_S) : 0;

            times[i] = (struct model_seconds){table->models[i], seconds};
            if (seconds > 0 && (job->fault || seconds < job->run_s)) {
                job->run_s = seconds;
                job->ran_on = table->models[i];
                job->on_models = times;
                job->fault = NULL;
            }
        }
        return;
    }
}

static bool read_job(struct trace *trace, const struct rows *rows, const struct throughputs *table,
                     struct error *error)
{
    struct trace_job job = trace_job_at(rows);
    char *type = arena_strdup(&trace->arena, rows_cell(rows, TYPE));
    double steps;

    if (rows->cells.len != FIELD_COUNT)
        return FAIL(error, "a job of a Gavel trace has %d cells, and this has %zu", FIELD_COUNT,
                    rows->cells.len);
    if (!trace_number(rows, STEPS, "the steps", 1, TRACE_MOST_S * TRACE_MOST_S, &steps, error) ||
        !trace_number(rows, ARRIVAL, "the arrival", 0, TRACE_MOST_S, &job.arrival_s, error) ||
        !trace_count(rows, GPUS, "the GPUs", NODE_MOST_CPUS, &job.gpus, error))
        return false;
    job.name = type;
    find_run_times(&trace->arena, table, steps, &job);
    text_repair(type);
    VEC_PUSH(trace->jobs, job);
    return true;
}

static bool read_trace(struct trace *trace, struct rows *rows, const struct trace_options *options,
                       struct error *error)
{
    struct path beside =
        path_format("%.*s" USUAL_TABLE, (int)(path_base(trace->path) - trace->path), trace->path);
    struct throughputs table;
    bool is_valid = read_table(
        &trace->arena, options->throughputs ? options->throughputs : beside.text, &table, error);

    for (bool has_row = true; is_valid && has_row; has_row = is_valid && rows_next(rows))
        is_valid = read_job(trace, rows, &table, error) || rows_locate_error(rows, error);
    VEC_FREE(table.all);
    return is_valid;
}

const struct trace_format format_gavel = {starts, read_trace};

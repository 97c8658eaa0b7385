/* Reads the Parallel Workloads Archive's Standard Workload Format, in which -1 means unknown. */
#include <string.h>

#include "base/parse/units.h"
#include "proto/model/inventory.h"
#include "tools/sim/trace_format.h"

enum {
    NUMBER = 0,
    SUBMITTED = 1,
    RUN = 3,
    ALLOCATED = 4,
    REQUESTED = 7,
    LIMIT = 8,
    USER = 11,
    EXECUTABLE = 13,
    FIELD_COUNT = 18
};

static bool starts(const struct rows *rows)
{
    return rows->cells.len >= FIELD_COUNT - 1 && rows->cells.len <= FIELD_COUNT + 1 &&
           rows_is_number(rows, NUMBER);
}

static bool read_job(struct trace *trace, const struct rows *rows, struct error *error)
{
    static const char *const names[FIELD_COUNT] = {[NUMBER] = "the job's number",
                                                   [SUBMITTED] = "the submit time",
                                                   [RUN] = "the run time",
                                                   [ALLOCATED] = "the processors",
                                                   [REQUESTED] = "the requested processors",
                                                   [LIMIT] = "the requested time",
                                                   [USER] = "the user",
                                                   [EXECUTABLE] = "the executable"};
    struct trace_job job = trace_job_at(rows);
    double fields[FIELD_COUNT];

    if (rows->cells.len != FIELD_COUNT)
        return FAIL(error, "a job of an SWF log has %d fields, and this has %zu", FIELD_COUNT,
                    rows->cells.len);
    for (size_t i = 0; i < FIELD_COUNT; i++)
        if (names[i] && !trace_number(rows, i, names[i], -1, TRACE_MOST_S, &fields[i], error))
            return false;

    double width = fields[REQUESTED] > 0 ? fields[REQUESTED] : fields[ALLOCATED];

    job.number = fields[NUMBER];
    job.arrival_s = fields[SUBMITTED];
    job.run_s = fields[RUN];
    job.cpus = (uint32_t)MIN(MAX(width, 0), NODE_MOST_CPUS + 1);
    job.limit_s = (uint32_t)MIN(MAX(fields[LIMIT], 0), DURATION_MAX_S);
    job.user = arena_printf(&trace->arena, "%.0f", fields[USER]);
    if (fields[EXECUTABLE] >= 0)
        job.name = arena_printf(&trace->arena, "%.0f", fields[EXECUTABLE]);
    job.fault = job.arrival_s < 0 ? "the log lacks its submit time"
                : job.run_s < 0   ? "the log lacks its run time"
                : !job.cpus       ? "the log lacks its number of processors"
                                  : NULL;
    VEC_PUSH(trace->jobs, job);
    return true;
}

static bool read_log(struct trace *trace, struct rows *rows, const struct trace_options *options,
                     struct error *error)
{
    const char *stated = strcasestr(buffer_text(&rows->text), "MaxProcs:");

    (void)options;
    if (stated)
        trace->stated_cpus = (uint32_t)MIN(
            strtoul(stated + strlen("MaxProcs:") + strspn(stated + strlen("MaxProcs:"), "\",;"),
                    NULL, 10),
            NODE_MOST_CPUS);
    do {
        if (!read_job(trace, rows, error))
            return rows_locate_error(rows, error);
    } while (rows_next(rows));
    return true;
}

const struct trace_format format_swf = {starts, read_log};

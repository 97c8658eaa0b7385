/* What the reader of each trace format provides, and the helpers that the readers share. */
#pragma once

#include "tools/sim/rows.h"
#include "tools/sim/trace.h"

struct trace_format {
    /* Whether the current row is this format's header, or one of its jobs. */
    bool (*starts)(const struct rows *rows);
    /* Adds the jobs from the current row to the end of the file. */
    bool (*read)(struct trace *trace, struct rows *rows, const struct trace_options *options,
                 struct error *error);
};

extern const struct trace_format format_columns, format_gavel, format_swf;

/* Returns a job with default values and the current row's line number. */
struct trace_job trace_job_at(const struct rows *rows);
/* These two read a cell within a range. An error names the column; the caller adds the line. */
bool trace_number(const struct rows *rows, size_t column, const char *name, double least,
                  double most, double *number, struct error *error);
bool trace_count(const struct rows *rows, size_t column, const char *name, uint32_t most,
                 uint32_t *count, struct error *error);

#include "tools/sim/trace_format.h"

struct trace_job trace_job_at(const struct rows *rows)
{
    return (struct trace_job){.user = "everyone",
                              .site = "",
                              .name = "",
                              .batch = "",
                              .ran_on = "",
                              .needs = "",
                              .line = (uint32_t)rows->line};
}

bool trace_number(const struct rows *rows, size_t column, const char *name, double least,
                  double most, double *number, struct error *error)
{
    if (!rows_number(rows, column, number, error))
        return FAIL(error, "%s: %s", name, error->text);
    return (*number >= least && *number <= most) ||
           FAIL(error, "%s: %.80s is not from %.0f to %.0f", name, rows_cell(rows, column), least,
                most);
}

bool trace_count(const struct rows *rows, size_t column, const char *name, uint32_t most,
                 uint32_t *count, struct error *error)
{
    double number;

    if (!trace_number(rows, column, name, 0, most, &number, error))
        return false;
    *count = (uint32_t)number;
    return *count == number ||
           FAIL(error, "%s: %.80s is not a whole number", name, rows_cell(rows, column));
}

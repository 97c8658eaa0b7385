/* The flags that sacct and sacctmgr share. They come first in each command's table of flags. */
#pragma once

#include "tools/slurm/columns.h"
#include "tools/slurm/front_ends.h"

enum {
    REPORT_NO_HEADER,
    REPORT_PARSABLE,
    REPORT_PARSABLE_2,
    REPORT_DELIMITER,
    REPORT_FLAG_COUNT
};

#define REPORT_FLAGS                                                                               \
    [REPORT_NO_HEADER] = {"noheader", 'n', NULL, "print no header"},                               \
    [REPORT_PARSABLE] = {"parsable", 'p', NULL, "end each field with |, and do not pad it"},       \
    [REPORT_PARSABLE_2] = {"parsable2", 'P', NULL, "as --parsable, but without the last |"},       \
    [REPORT_DELIMITER] = {"delimiter", 0, "TEXT", "use this in place of |"}

/* Returns the columns that `format` and those flags ask for. Exits if a field is unknown. */
static inline struct columns report_columns(struct context *context, const struct usage *usage,
                                            const char **values, const struct field *fields,
                                            const char *format)
{
    struct columns columns;

    if (!columns_of_report(&context->arena, fields, format, &columns, &context->error))
        usage_error(usage, "%s", context->error.text);
    if (values[REPORT_PARSABLE] || values[REPORT_PARSABLE_2])
        columns.delimiter = values[REPORT_DELIMITER] ? values[REPORT_DELIMITER] : "|";
    columns.ends_with_delimiter = !values[REPORT_PARSABLE_2];
    return columns;
}

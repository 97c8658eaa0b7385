#include "tools/sim/matrix.h"

#include <string.h>

#include "base/lists.h"
#include "base/log.h"
#include "tools/sim/rows.h"

#define MOST_TIME 1e30
enum {
    MOST_CELLS = 16 * 1024 * 1024,
    MOST_TITLE_ROWS = 20,
    BRAUN_TASKS = 512,
    BRAUN_MACHINES = 16
};

struct row_of_times {
    size_t line, count;
};

struct reading {
    struct rows rows;
    VEC(double) times;
    VEC(struct row_of_times) lines;
    size_t labels; /* 1 if each row starts with its task's name */
    bool has_label_heading;
};

static bool is_time(const struct rows *rows, size_t column)
{
    return rows_is_number(rows, column) ||
           (*rows_cell(rows, column) && rows_is_absent(rows, column));
}

/*
 * Whether this is a header whose first cell, empty or a word like "task", tops a column of names.
 */
static bool heads_labels(const struct rows *rows)
{
    return !*rows_cell(rows, 0) || list_has("task tasks job id name", rows_cell(rows, 0));
}

static bool is_title(const struct rows *rows)
{
    size_t words = 0;

    for (size_t column = 0; column < rows->cells.len; column++)
        words += !is_time(rows, column);
    return words == rows->cells.len || (rows->separator == ' ' && words > 1 && !is_time(rows, 0));
}

static bool read_row(struct reading *reading, struct error *error)
{
    const struct rows *rows = &reading->rows;

    if (reading->labels && list_has("total sum mean average", rows_cell(rows, 0)))
        return FAIL(error, "'%s' is no task; remove that row", rows_cell(rows, 0));
    if (reading->labels && !reading->has_label_heading && is_time(rows, 0))
        return FAIL(error, "it starts with a time, and line %zu with something else",
                    reading->lines.items->line);
    if (rows->cells.len <= reading->labels)
        return FAIL(error, "this task has no times");
    for (size_t column = reading->labels; column < rows->cells.len; column++) {
        double time = INFINITY;

        if (!(*rows_cell(rows, column) && rows_is_absent(rows, column)) &&
            !rows_number(rows, column, &time, error))
            return false;
        if (time < 0 || (time > MOST_TIME && time < INFINITY))
            return FAIL(error, "%s is no time from 0 to %g", rows_cell(rows, column), MOST_TIME);
        if (reading->times.len > MOST_CELLS + 3)
            return FAIL(error, "a matrix can have up to %d times", MOST_CELLS);
        VEC_PUSH(reading->times, time);
    }
    VEC_PUSH(reading->lines, (struct row_of_times){rows->line, rows->cells.len - reading->labels});
    return true;
}

static bool read_times(struct reading *reading, struct error *error)
{
    struct rows *rows = &reading->rows;

    for (int titles = 0; rows_next(rows); titles++) {
        if (!reading->lines.len && titles < MOST_TITLE_ROWS &&
            (is_title(rows) || heads_labels(rows))) {
            reading->has_label_heading = rows->cells.len > 1 && heads_labels(rows);
            continue;
        }
        if (!reading->lines.len)
            reading->labels = reading->has_label_heading || !is_time(rows, 0);
        if (!read_row(reading, error))
            return rows_locate_error(rows, error);
    }
    return reading->lines.len || FAIL(error, "%s has no times", rows->path);
}

static bool locate_error(struct reading *reading, const struct row_of_times *row,
                         struct error *error)
{
    reading->rows.line = row->line;
    return rows_locate_error(&reading->rows, error);
}

/*
 * Whether the first row holds the counts of tasks and machines. With two or three machines it could
 * also be a task's times, so it is taken for a header only if the counts match the rest.
 */
static bool has_header(const struct reading *reading)
{
    const struct row_of_times *first = reading->lines.items;
    const double *times = reading->times.items;

    if (reading->lines.len < 2 || first->count < 2 || first->count > 3 || reading->labels ||
        times[0] != floor(times[0]) || times[1] != floor(times[1]) || times[0] < 1 ||
        times[1] < 1 || times[0] * times[1] > MOST_CELLS)
        return false;
    if (first[1].count == 1)
        return true;
    return (double)first[1].count == times[1] &&
           (first[1].count != first->count || times[0] == (double)(reading->lines.len - 1));
}

/* Sets the number of machines. Returns how many values are the header's, or SIZE_MAX on failure. */
static size_t find_shape(struct reading *reading, uint32_t *machines, struct error *error)
{
    const struct row_of_times *first = reading->lines.items;
    const double *times = reading->times.items;
    bool is_headed = has_header(reading);
    size_t header = is_headed ? first->count : 0, count = reading->times.len - header,
           width = first[is_headed].count;

    for (const struct row_of_times *row = first + is_headed; row < first + reading->lines.len;
         row++) {
        if (row->count != width &&
            !FAIL(error,
                  "it has %zu times, and line %zu has %zu; write - where a machine cannot serve",
                  row->count, first[is_headed].line, width))
            return locate_error(reading, row, error) ? 0 : SIZE_MAX;
    }
    if (is_headed && times[0] * times[1] != (double)count) {
        error_set(error, "the header says %.0f tasks on %.0f machines, and %zu times follow",
                  times[0], times[1], count);
        return locate_error(reading, first, error) ? 0 : SIZE_MAX;
    }

    size_t found = is_headed ? (size_t)times[1] : width > 1 ? width : *machines;

    if (!found && count == (size_t)BRAUN_TASKS * BRAUN_MACHINES) {
        log_line("%s has no header; it is taken for %d tasks on %d machines, unless --machines "
                 "says otherwise",
                 reading->rows.path, BRAUN_TASKS, BRAUN_MACHINES);
        found = BRAUN_MACHINES;
    }
    if (!found || count % found || (*machines && *machines != found)) {
        error_set(error,
                  !*machines ? "there is no header 'TASKS MACHINES' before these %zu times; add "
                               "one, or give --machines"
                             : "these %zu times are not for as many machines as --machines says",
                  count);
        return locate_error(reading, first, error) ? 0 : SIZE_MAX;
    }
    *machines = (uint32_t)found;
    return header;
}

static bool each_can_run(struct reading *reading, const struct time_matrix *matrix,
                         struct error *error)
{
    size_t per_task =
        reading->lines.items[reading->lines.len - 1].count == 1 ? matrix->machines : 1;

    for (uint32_t task = 0; task < matrix->tasks; task++) {
        uint32_t machine = 0;

        while (machine < matrix->machines && time_matrix_row(matrix, task)[machine] == INFINITY)
            machine++;
        if (machine == matrix->machines && !FAIL(error, "no machine can serve this task"))
            return locate_error(
                reading,
                &reading->lines.items[reading->lines.len - (matrix->tasks - task) * per_task],
                error);
    }
    return true;
}

bool matrix_read(const char *path, uint32_t machines, struct time_matrix *matrix,
                 struct error *error)
{
    struct reading reading = {0};
    size_t header = rows_open(&reading.rows, path, error) && read_times(&reading, error)
                        ? find_shape(&reading, &machines, error)
                        : SIZE_MAX;

    *matrix = (struct time_matrix){0};
    if (header != SIZE_MAX) {
        *matrix = time_matrix_new((uint32_t)((reading.times.len - header) / machines), machines);
        memcpy(matrix->times, reading.times.items + header,
               (reading.times.len - header) * sizeof(double));
        if (!each_can_run(&reading, matrix, error))
            time_matrix_free(matrix);
    }
    rows_close(&reading.rows);
    VEC_FREE(reading.times);
    VEC_FREE(reading.lines);
    return matrix->tasks;
}

/*
 * Reads a file of tasks' times on machines. It has either a row for each task, or a header with the
 * two counts and then one value a line, task by task. "inf", "-" or "NA" mean that the machine
 * cannot run the task.
 */
#pragma once

#include "base/error.h"
#include "broker/core/search/matrix.h"

/* `machines` is 0 unless the user has said how many there are. */
bool matrix_read(const char *path, uint32_t machines, struct time_matrix *matrix,
                 struct error *error);

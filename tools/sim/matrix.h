/*
 * A file of tasks' times on machines: a row for each task, or one value a line, task by task, after
 * a header of the two counts. "inf", "-" or "NA" say that a machine cannot serve.
 */
#pragma once

#include "base/error.h"
#include "broker/core/search/matrix.h"

/* `machines` is 0 unless the user has said how many there are. */
bool matrix_read(const char *path, uint32_t machines, struct time_matrix *matrix,
                 struct error *error);

/*
 * A job that is submitted from within another's private copy runs in that copy, which must then
 * stay whole after its own job's end. The submitter tells the worker so with the folder's sticky
 * bit, which needs no connection to the worker and is never among the job's outputs.
 */
#pragma once

#include <stdbool.h>

/* Marks the copy that holds the current directory, if there is one. */
void copy_mark_current(void);
bool copy_is_marked(const char *copy);

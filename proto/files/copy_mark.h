/*
 * A job that is submitted from inside another job's private copy of its files runs in that same
 * copy. The worker must then keep the copy after the first job ends. The submitter tells it so by
 * setting the folder's sticky bit, which needs no connection to the worker and cannot be mistaken
 * for one of the job's outputs.
 */
#pragma once

#include <stdbool.h>

/* Marks the private copy that contains the current directory, if there is one. */
void copy_mark_current(void);
bool copy_is_marked(const char *copy);

/*
 * Slurm's --constraint: features joined by & (or a comma) and |, read from left to right, and
 * grouped by round or square brackets.
 */
#pragma once

#include "base/error.h"

enum {
    CONSTRAINT_MOST_BYTES = 256
};

bool constraint_validate(const char *text, struct error *error);
/*
 * Evaluates a valid constraint, asking `has` about each feature. An empty constraint always holds.
 */
bool constraint_holds(const char *text, bool (*has)(const void *context, const char *feature),
                      const void *context);

/* An error is one line for a person: the cause and, where there is one, the remedy. */
#pragma once

#include "base/alloc.h"

enum {
    EXIT_USAGE = 2
};

struct error {
    char text[768];
};

/* The arguments may include the error's own text, to add context to it. */
PRINTF_LIKE(2) void error_set(struct error *error, const char *format, ...);

static inline bool failure(void)
{
    return false;
}

/* For `return FAIL(error, ...)` in a function that returns whether it succeeded. */
#define FAIL(error, ...) (error_set(error, __VA_ARGS__), failure())

/*
 * Errors and exit codes. An error is one line of text for a person, with the cause and, where there
 * is one, the remedy. A function that can fail returns false or NULL and fills in a struct error.
 */
#pragma once

#include <stdarg.h>
#include <stdio.h>

#include "base/alloc.h"

enum {
    EXIT_USAGE = 2,
    /* These mean what they do in a shell. A replica that exits with 126 or 127 is not restarted. */
    EXIT_CANNOT_RUN = 126,
    EXIT_NOT_FOUND = 127,
    SIGNAL_EXIT_BASE = 128
};

struct error {
    char text[768];
};

/* The arguments may include the error's own text, to add context to it. */
PRINTF_LIKE(2) void error_set(struct error *error, const char *format, ...);

/* For use in a variadic function: formats `format` and the arguments after it into an array. */
#define FORMAT_INTO(array, format)                                                                 \
    do {                                                                                           \
        va_list args;                                                                              \
        va_start(args, format);                                                                    \
        vsnprintf(array, sizeof(array), format, args);                                             \
        va_end(args);                                                                              \
    } while (0)

static inline bool failure(void)
{
    return false;
}

/* Sets the error and evaluates to false, as in `return FAIL(error, "cannot ...")`. */
#define FAIL(error, ...) (error_set(error, __VA_ARGS__), failure())

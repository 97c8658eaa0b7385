/* An error is one line for a person: the cause and, where there is one, the remedy. */
#pragma once

#include <stdarg.h>
#include <stdio.h>

#include "base/alloc.h"

enum {
    EXIT_USAGE = 2,
    /* As in a shell. A replica that ends with one of these is not started again. */
    EXIT_CANNOT_RUN = 126,
    EXIT_NOT_FOUND = 127,
    SIGNAL_EXIT_BASE = 128
};

struct error {
    char text[768];
};

/* The arguments may include the error's own text, to add context to it. */
PRINTF_LIKE(2) void error_set(struct error *error, const char *format, ...);

/* In a variadic function: prints `format` and the arguments after it into an array. */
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

/* For `return FAIL(error, ...)` in a function that returns whether it succeeded. */
#define FAIL(error, ...) (error_set(error, __VA_ARGS__), failure())

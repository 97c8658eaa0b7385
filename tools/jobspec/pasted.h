/* The blanks, quotes and dashes that word processors and web pages put in place of plain ones. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct pasted {
    size_t len;        /* in bytes; 0 if the character is none of these */
    const char *plain; /* what was meant, which is never longer */
};

/* Reads the character at `at`. `before` is the plain character in front of it, or a blank. */
struct pasted pasted_read(const char *at, char before);

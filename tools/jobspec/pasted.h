/*
 * Recognizes the typographic blanks, quotes and dashes that word processors and web pages put in
 * place of plain ones, and that end up in pasted scripts.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct pasted {
    size_t len;        /* in bytes; 0 if the character is none of these */
    const char *plain; /* the plain text that was meant; it is never longer than `len` */
};

/* Reads the character at `at`. `before` is the plain character in front of it, or a blank. */
struct pasted pasted_read(const char *at, char before);

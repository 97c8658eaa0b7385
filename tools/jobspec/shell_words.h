/* Splits lines into words, as a shell would at the submitter's prompt. */
#pragma once

#include "base/arena.h"
#include "base/error.h"

typedef VEC(char *) word_list;

struct line_reader {
    const char *at;
    int line; /* the number of the line that `at` is in, from 1 */
    /* Optional. Gets one entry for each word: a pattern for glob(3), or NULL without wildcards. */
    word_list *patterns;
};

/*
 * Adds the words of the next line, which a trailing backslash continues. It expands ~ and this
 * process's variables, and refuses what only a running shell could do.
 */
bool shell_words_read_line(struct line_reader *reader, struct arena *arena, word_list *words,
                           struct error *error);
/* Quotes the word, if necessary, so that a shell would read it back unchanged. */
const char *shell_words_quote(struct arena *arena, const char *word);

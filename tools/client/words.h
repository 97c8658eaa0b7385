/* Lines split into words as a shell would, with quotes and comments, but no expansion. */
#pragma once

#include "base/arena.h"
#include "base/error.h"

typedef VEC(char *) word_list;

struct line_reader {
    const char *at;
    int line; /* of `at`, from 1 */
};

/* Adds the words of the next line, which a trailing backslash continues. */
bool words_read_line(struct line_reader *reader, struct arena *arena, word_list *words,
                     struct error *error);
/* The word as a shell would need it. */
const char *word_quote(struct arena *arena, const char *word);

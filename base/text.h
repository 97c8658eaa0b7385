/* Checking text that people wrote, and making it safe to show. */
#pragma once

#include "base/alloc.h"

enum {
    NAME_MAX_BYTES = 64
};
/* A space often turns into this character when text is pasted from a web page. */
#define NO_BREAK_SPACE "\xc2\xa0"

/* Removes trailing white space in place, and returns the text after any leading spaces and tabs. */
char *text_trim(char *text);
bool text_starts_with(const char *text, const char *prefix);
/* Copies `text` to `out` with control characters and invalid UTF-8 written as \xNN, cut to fit. */
void text_escape(char *out, size_t size, const char *text);
/* Replaces each byte that is not part of valid UTF-8 with '?'. */
void text_repair(char *text);
/* Returns whether `text` is valid UTF-8 of at most `most_bytes` bytes. */
bool text_fits(const char *text, size_t most_bytes);
/* Returns how many terminal columns the text takes. It must have been escaped already. */
size_t text_width(const char *text);
/* Returns whether `text` is a valid name for a user, node or site. NAME_RULE states the rule. */
bool text_is_name(const char *text);
#define NAME_RULE "use up to 64 letters, digits, '.', '_' and '-', starting with a letter or digit"
/*
 * Returns whether `typed` looks like a typo of `word`: an edit distance of 2, or 1 for short words.
 */
bool text_resembles(const char *typed, const char *word);

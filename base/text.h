/* Text that people wrote, made safe to show. */
#pragma once

#include "base/buffer.h"

enum {
    NAME_MAX_BYTES = 64
};
/* What a blank becomes when it is pasted from a web page. */
#define NO_BREAK_SPACE "\xc2\xa0"

/* Cuts the white space off its end, and returns where it starts after spaces and tabs. */
char *text_trim(char *text);
bool text_starts_with(const char *text, const char *prefix);
/* Writes `text` with control characters and invalid UTF-8 as \xNN, cut to fit. */
void text_escape(char *out, size_t size, const char *text);
/* Replaces each byte that is not part of valid UTF-8 with '?'. */
void text_repair(char *text);
/* Whether it is valid UTF-8 of at most this many bytes. */
bool text_fits(const char *text, size_t most_bytes);
/* The terminal columns that escaped text takes. */
size_t text_width(const char *text);
/* Whether this can name a user, node or site; NAME_RULE says what can. */
bool text_is_name(const char *text);
#define NAME_RULE "use up to 64 letters, digits, '.', '_' and '-', starting with a letter or digit"
/* Whether `typed` is at most two slips of the finger from `word`. */
bool text_resembles(const char *typed, const char *word);

/* Slurm's three ways to say which columns a listing has, and the printing of them. */
#pragma once

#include "base/arena.h"
#include "base/error.h"

/* A table of these ends with one that has no header. */
struct field {
    int id;
    const char *header;
    char letter;       /* for %i; or 0 */
    const char *words; /* a list; for -O and --format */
    int width;         /* in a report; negative for text on the left */
};

struct column {
    const struct field *field;
    int width; /* 0 for as wide as its text */
    bool is_right;
    const char *suffix;
};

struct columns {
    struct column *items;
    size_t count;
    const char *prefix;
    bool is_report;        /* as sacct prints it: with a rule, and a + where text is cut */
    const char *delimiter; /* for a report that programs read; or NULL */
    bool ends_with_delimiter;
};

/* "%.18i %9P" */
bool columns_from_codes(struct arena *arena, const struct field *fields, const char *format,
                        struct columns *columns, struct error *error);
/* "JobID:10,Name:.20|" */
bool columns_from_words(struct arena *arena, const struct field *fields, const char *format,
                        struct columns *columns, struct error *error);
/* "JobID,Account%20", where a word's start will do. */
bool columns_of_report(struct arena *arena, const struct field *fields, const char *format,
                       struct columns *columns, struct error *error);
/* NULL if there is none. */
const struct field *columns_field_of_letter(const struct field *fields, char letter);

typedef const char *cell_text(struct arena *arena, void *row, int field_id);

void columns_print_header(const struct columns *columns);
void columns_print_row(const struct columns *columns, cell_text *text, void *row);
/* With its control characters escaped. */
char *columns_escape(struct arena *arena, const char *text);

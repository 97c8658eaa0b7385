/* Parses Slurm's three ways to choose a listing's columns, and prints the listing. */
#pragma once

#include "base/arena.h"
#include "base/error.h"

/* Something that a column can show. An array of fields ends with one whose header is NULL. */
struct field {
    int id;
    const char *header;
    char letter;       /* its code for -o, like the i of %i, or 0 if it has none */
    const char *words; /* its names for -O and --format, separated by spaces */
    int width;         /* its default width in a report; negative to align it left */
};

struct column {
    const struct field *field;
    int width; /* 0 makes each cell as wide as its text */
    bool is_right;
    const char *suffix;
};

struct columns {
    struct column *items;
    size_t count;
    const char *prefix;
    /* A report is what sacct prints: it has dashes under its header, and a + where text is cut. */
    bool is_report;
    const char *delimiter; /* separates the fields of a parsable report; otherwise NULL */
    bool ends_with_delimiter;
};

/* Parses the -o of squeue and sinfo, like "%.18i %9P". */
bool columns_from_codes(struct arena *arena, const struct field *fields, const char *format,
                        struct columns *columns, struct error *error);
/* Parses the -O of squeue and sinfo, like "JobID:10,Name:.20|". */
bool columns_from_words(struct arena *arena, const struct field *fields, const char *format,
                        struct columns *columns, struct error *error);
/* Parses the format of sacct and sacctmgr, like "JobID,Account%20". Names may be shortened. */
bool columns_of_report(struct arena *arena, const struct field *fields, const char *format,
                       struct columns *columns, struct error *error);
/* Returns NULL if no field has this letter. */
const struct field *columns_field_of_letter(const struct field *fields, char letter);

/* Returns the text of one field of a row. */
typedef const char *cell_text(struct arena *arena, void *row, int field_id);

void columns_print_header(const struct columns *columns);
void columns_print_row(const struct columns *columns, cell_text *text, void *row);
/* Returns a copy of the text with its control characters escaped. */
char *columns_escape(struct arena *arena, const char *text);

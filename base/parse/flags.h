/* Command lines described by a table, which also gives --help. A thin layer over getopt_long. */
#pragma once

#include "base/error.h"

struct flag {
    const char *name;
    char letter;        /* 0 if there is no short form */
    const char *value;  /* the value's name in the help; NULL if it takes none */
    const char *help;   /* NULL hides the flag */
    bool is_list;       /* repeating it adds to a list with commas, instead of replacing it */
    bool repeats;       /* the same for values that may hold commas: see FLAG_SEPARATOR */
    bool is_optional;   /* its value, which must then follow an = */
    const char *alias;  /* a second long name */
    const char *undoes; /* the name of its opposite, of which the later one stands */
    const char *bare;   /* for a number: its value where no number follows it */
};

#define FLAG_SEPARATOR "\x1f"

struct usage {
    const char *command; /* "gpool submit" */
    const char *synopsis, *summary, *example;
    const struct flag *flags;
    size_t flag_count;
    bool stop_at_operand; /* what follows the first operand belongs to the operand */
    bool is_read_often;   /* so it is static, and its tables for getopt are kept */
    int wrong_status;     /* the exit status for wrong usage, if not EXIT_USAGE */
};

struct operands {
    char **words;
    int count;
    bool after_dashes; /* "--" came before the first of them */
    bool help;         /* --help was given, and the rest is unread */
    int failed_at;     /* the last word that was read, after a failure */
};

/*
 * Sets values[i] to the last value given for flags[i] ("" if it takes none), leaving the others.
 * argv[0] is skipped, and argv may be reordered.
 */
bool flags_read(const struct usage *usage, int argc, char **argv, const char **values,
                struct operands *operands, struct error *error);
/*
 * The same for a program's own command line, which takes from `least` to `most` operands.
 * Exits on --help and on wrong usage.
 */
struct operands flags_parse(const struct usage *usage, int argc, char **argv, const char **values,
                            int least, int most);
_Noreturn PRINTF_LIKE(2) void usage_error(const struct usage *usage, const char *format, ...);
/* Exits with wrong usage for flags[index], whose value failed to parse. */
_Noreturn void usage_bad_value(const struct usage *usage, int index, const struct error *error);

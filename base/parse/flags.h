/* Parses a command line from a table of flags, which also gives --help. It wraps getopt_long. */
#pragma once

#include "base/error.h"

struct flag {
    const char *name;
    char letter;        /* 0 if there is no short form */
    const char *value;  /* the value's name in the help; NULL if it takes none */
    const char *help;   /* NULL hides the flag */
    bool is_list;       /* repeating the flag adds to a list with commas, and replaces nothing */
    bool repeats;       /* like is_list, but joins with FLAG_SEPARATOR, so values may hold commas */
    bool is_optional;   /* the value may be left out, so it must follow an = */
    const char *alias;  /* a second long name */
    const char *undoes; /* the name of the opposite flag; the later of the two wins */
    const char *bare;   /* for a numeric flag: the value to use if no number follows */
};

#define FLAG_SEPARATOR "\x1f"

struct usage {
    const char *command; /* such as "gpool submit" */
    const char *synopsis, *summary, *example;
    const struct flag *flags;
    size_t flag_count;
    bool stop_at_operand; /* what follows the first operand belongs to the operand */
    bool is_read_often;   /* the struct is static, so its tables for getopt can be cached */
    int wrong_status;     /* the exit status for wrong usage, if not EXIT_USAGE */
};

struct operands {
    char **words;
    int count;
    bool after_dashes; /* "--" came before the first of them */
    bool help;         /* --help was given, and the rest is unread */
    int failed_at;     /* after a failure, the index of the last word that was read */
};

/*
 * Sets values[i] to the last value given for flags[i] ("" if it takes none), leaving the others.
 * argv[0] is skipped, and argv may be reordered.
 */
bool flags_read(const struct usage *usage, int argc, char **argv, const char **values,
                struct operands *operands, struct error *error);
/*
 * Like flags_read, for a program's own command line, which takes from `least` to `most` operands.
 * Exits on --help and on wrong usage.
 */
struct operands flags_parse(const struct usage *usage, int argc, char **argv, const char **values,
                            int least, int most);
_Noreturn PRINTF_LIKE(2) void usage_error(const struct usage *usage, const char *format, ...);
/* Reports that the value of flags[index] could not be parsed, and exits as for wrong usage. */
_Noreturn void usage_bad_value(const struct usage *usage, int index, const struct error *error);

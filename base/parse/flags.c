#include "base/parse/flags.h"

#include <assert.h>
#include <getopt.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/arena.h"
#include "base/log.h"
#include "base/text.h"

enum {
    MOST_FLAGS = 128,
    LONG_BASE = 256,
    HELP_CODE = LONG_BASE - 1
};

static bool refuse_unknown(const struct usage *usage, const char *word, struct error *error)
{
    char typed[NAME_MAX_BYTES];

    if (optopt == HELP_CODE)
        return FAIL(error, "--help takes no value");
    if (optopt > 0 && optopt < LONG_BASE)
        return FAIL(error, "unknown option -%c", optopt);
    if (optopt >= LONG_BASE)
        return FAIL(error, "--%s takes no value", usage->flags[optopt - LONG_BASE].name);
    word += strspn(word, "-");
    snprintf(typed, sizeof(typed), "%.*s", (int)strcspn(word, "="), word);
    for (size_t i = 0; i < usage->flag_count; i++) {
        const struct flag *flag = &usage->flags[i];

        if (flag->help &&
            (text_resembles(typed, flag->name) || strncmp(typed, flag->name, strlen(typed)) == 0))
            return FAIL(error, "unknown option --%s (did you mean --%s?)", typed, flag->name);
    }
    return FAIL(error, "unknown option --%s", typed);
}

/* Some of Slurm's commands give -h another meaning. */
static bool has_short_help(const struct usage *usage)
{
    for (size_t i = 0; i < usage->flag_count; i++)
        if (usage->flags[i].letter == 'h')
            return false;
    return true;
}

static void describe_to_getopt(const struct usage *usage, struct option *options, char *letters)
{
    assert(usage->flag_count <= MOST_FLAGS);
    letters = stpcpy(letters, usage->stop_at_operand ? "+:" : ":");
    letters = stpcpy(letters, has_short_help(usage) ? "h" : "");
    for (size_t i = 0; i < usage->flag_count; i++) {
        const struct flag *flag = &usage->flags[i];
        int takes = flag->is_optional || flag->bare ? optional_argument : flag->value != NULL;

        *options++ = (struct option){flag->name, takes, NULL, LONG_BASE + (int)i};
        if (flag->alias)
            *options++ = (struct option){flag->alias, takes, NULL, LONG_BASE + (int)i};
        if (flag->letter)
            *letters++ = flag->letter;
        for (int colons = flag->letter ? takes : 0; colons > 0; colons--)
            *letters++ = ':';
    }
    options[0] = (struct option){"help", no_argument, NULL, HELP_CODE};
    options[1] = (struct option){0};
    *letters = '\0';
}

static const char *next_value(const struct flag *flag, const char *earlier)
{
    static struct arena lists; /* never freed, since the values must live as long as argv */

    if (!flag->value || !optarg)
        return "";
    if (flag->repeats && earlier)
        return arena_printf(&lists, "%s" FLAG_SEPARATOR "%s", earlier, optarg);
    return flag->is_list && earlier ? arena_printf(&lists, "%s,%s", earlier, optarg) : optarg;
}

/* `next` is the word after the option, or "". */
static void take(const struct usage *usage, size_t index, char *next, const char **values)
{
    const struct flag *flag = &usage->flags[index];

    if (flag->bare && !optarg) {
        const char *digits = next + (*next == '-' || *next == '+');
        /* A fraction counts as a number here, so that the user gets an error about its value. */
        bool is_number = *digits && !digits[strspn(digits, "0123456789.,")];

        optarg = is_number ? next : (char *)flag->bare;
        optind += is_number;
    }
    values[index] = next_value(flag, values[index]);
    for (size_t i = 0; flag->undoes && i < usage->flag_count; i++)
        if (strcmp(usage->flags[i].name, flag->undoes) == 0)
            values[i] = NULL;
}

bool flags_read(const struct usage *usage, int argc, char **argv, const char **values,
                struct operands *operands, struct error *error)
{
    static struct option options[2 * MOST_FLAGS + 2];
    static char letters[3 * MOST_FLAGS + 4];
    static const struct usage *described;
    int code, consumed = 1;

    if (!usage->is_read_often || described != usage)
        describe_to_getopt(usage, options, letters);
    described = usage;
    *operands = (struct operands){.words = argv + argc};
    optind = 0;
    while ((code = getopt_long(argc, argv, letters, options, NULL)) != -1) {
        operands->failed_at = optind - 1;
        if (code == '?')
            return refuse_unknown(usage, argv[optind - 1], error);
        if (code == ':')
            return FAIL(error, "%s needs a value", argv[optind - 1]);
        if (code == HELP_CODE || (code == 'h' && has_short_help(usage)))
            return operands->help = true;
        for (size_t i = 0; i < usage->flag_count; i++)
            if (code == LONG_BASE + (int)i || code == usage->flags[i].letter)
                take(usage, i, optind < argc ? argv[optind] : "", values);
        consumed = optind;
    }
    operands->words = argv + optind;
    operands->count = argc - optind;
    operands->after_dashes = optind > consumed;
    return true;
}

static void print_help(const struct usage *usage)
{
    printf("Usage: %s %s\n\n%s\n\nOptions:\n", usage->command, usage->synopsis, usage->summary);
    for (size_t i = 0; i < usage->flag_count; i++) {
        const struct flag *flag = &usage->flags[i];
        char form[64], letter[] = {'-', flag->letter, ',', '\0'};

        if (!flag->help)
            continue;
        snprintf(form, sizeof(form), "%3s --%s %s", flag->letter ? letter : "", flag->name,
                 flag->value && !flag->is_optional ? flag->value : "");
        printf("  %-27s %s\n", form, flag->help);
    }
    printf("  %-27s %s\n\nExample:\n  %s\n", has_short_help(usage) ? "-h, --help" : "    --help",
           "show this help", usage->example);
}

struct operands flags_parse(const struct usage *usage, int argc, char **argv, const char **values,
                            int least, int most)
{
    struct operands operands;
    struct error error;

    if (!flags_read(usage, argc, argv, values, &operands, &error))
        usage_error(usage, "%s", error.text);
    if (operands.help) {
        print_help(usage);
        exit(EXIT_SUCCESS);
    }
    if (operands.count < least)
        usage_error(usage, "an argument is missing: %s %s", usage->command, usage->synopsis);
    if (operands.count > most)
        usage_error(usage, "unexpected argument '%s'", operands.words[most]);
    return operands;
}

void usage_error(const struct usage *usage, const char *format, ...)
{
    struct error error;
    va_list args;

    va_start(args, format);
    vsnprintf(error.text, sizeof(error.text), format, args);
    va_end(args);
    log_line("%s; see '%s --help'", error.text, usage->command);
    _exit(usage->wrong_status ? usage->wrong_status : EXIT_USAGE);
}

void usage_bad_value(const struct usage *usage, int index, const struct error *error)
{
    usage_error(usage, "--%s: %s", usage->flags[index].name, error->text);
}

#include "tools/jobspec/directives.h"

#include <ctype.h>
#include <string.h>

#include "base/text.h"
#include "tools/jobspec/pasted.h"
#include "tools/jobspec/spec.h"

enum {
    MOST_WORDS = 4096
};

/* The words of a script's directives. As in Slurm, all lines are read as one command line. */
struct header {
    struct arena *arena;
    VEC(char *) words;
    VEC(int) lines;
    int line;
};

const char *directive_rest(const char *line)
{
    static const char *const marks[] = {"#SBATCH", "#GPOOL", "#SLURM"};

    for (size_t i = 0; i < ARRAY_LEN(marks); i++) {
        const char *rest = text_starts_with(line, marks[i]) ? line + strlen(marks[i]) : NULL;

        /* Lines like "#SLURM settings" and "#SBATCH_TIME=5" are ordinary comments. */
        if (rest && (i ? rest[strspn(rest, " \t")] == '-' : *rest != '_'))
            return rest;
    }
    return NULL;
}

/* Copies the line, with typographic blanks, quotes and dashes made plain (see pasted.h). */
static char *plain_line(struct arena *arena, const char *line)
{
    size_t len = strcspn(line, "\n");
    char *plain = arena_alloc(arena, len + 1), *out = plain;
    char quote = 0;

    for (const char *at = line, *end = line + len; at < end;) {
        struct pasted pasted = pasted_read(at, (char)(out == plain ? ' ' : out[-1]));

        if (pasted.len && !quote) {
            out = stpcpy(out, pasted.plain);
            at += pasted.len;
            continue;
        }
        if (*at == '"' || *at == '\'')
            quote = (char)(!quote ? *at : quote == *at ? 0 : quote);
        *out++ = *at++;
    }
    return plain;
}

/*
 * Unquotes and terminates the word at `at`, in place. Returns the rest, or NULL if a quote is open.
 */
static char *cut_word(char *at)
{
    char *out = at, quote = 0;

    for (; *at && (quote || (!isspace((unsigned char)*at) && *at != '#')); at++) {
        if (*at == '\\' && at[1] && (quote || !isspace((unsigned char)at[1])))
            *out++ = *++at;
        else if (*at == quote)
            quote = 0;
        else if (!quote && (*at == '"' || *at == '\''))
            quote = *at;
        else if (*at != '\\')
            *out++ = *at;
    }
    if (quote)
        return NULL;

    char *rest = isspace((unsigned char)*at) ? at + 1 : out;

    *out = '\0';
    return rest;
}

/*
 * Joins the parts of "--time = 5", "--time =5" and "--time= 5". Returns whether it took the word.
 */
static bool join_to_last(struct header *header, const char *word, bool is_first)
{
    char **last = &header->words.items[header->words.len - 1];
    const char *sign = strchr(*last, '=');

    if (is_first || !text_starts_with(*last, "--") ||
        (sign ? sign[1] || *word == '-' : *word != '='))
        return false;
    *last = arena_printf(header->arena, "%s%s", *last, word);
    return true;
}

static bool add_words(struct header *header, const char *text, struct error *error)
{
    char *at = plain_line(header->arena, text);

    for (bool is_first = true; *(at += strspn(at, " \t")) && *at != '#'; is_first = false) {
        char *word = at;
        bool is_backslash = *word == '\\' && !word[1];

        if (!(at = cut_word(word)))
            return FAIL(error, "a quote is not closed");
        if (header->words.len > MOST_WORDS)
            return FAIL(error, "a script's options can have at most %d words", MOST_WORDS);
        if (is_backslash || join_to_last(header, word, is_first))
            continue;
        VEC_PUSH(header->words, word);
        VEC_PUSH(header->lines, header->line);
    }
    return true;
}

/*
 * Finds the line that gave a value. A value that was joined from several words points into none of
 * them, and then the last line with that flag is used.
 */
static int line_of(const struct header *header, const char *value, const char *flag)
{
    size_t found = header->words.len - 1;

    for (size_t i = 1; i < header->words.len; i++) {
        const char *word = header->words.items[i];

        if ((uintptr_t)value - (uintptr_t)word <= strlen(word))
            return header->lines.items[i];
        if (text_starts_with(word, "--") && text_starts_with(word + 2, flag))
            found = i;
    }
    return header->lines.items[found];
}

static bool read_words(struct header *header, const char **values, struct error *error)
{
    static const struct usage usage = {
        .flags = job_flags, .flag_count = JOB_OPTION_COUNT, .stop_at_operand = true};
    static const enum job_option unsupported[] = {OPTION_WRAP, OPTION_BATCH, OPTION_PTY};
    struct operands rest;

    bool is_read =
        flags_read(&usage, (int)header->words.len, header->words.items, values, &rest, error);

    header->line = header->lines.items[is_read && rest.count ? rest.words - header->words.items
                                                             : MAX(rest.failed_at, 1)];
    if (!is_read)
        return false;
    if (rest.help || rest.count)
        return FAIL(error, "'%s' is not an option; put # before a remark, or quotes around a value",
                    rest.help ? "--help" : rest.words[0]);
    for (int option = 0; option < JOB_OPTION_COUNT; option++) {
        if (!values[option])
            continue;
        header->line = line_of(header, values[option], job_flags[option].name);
        for (size_t i = 0; i < ARRAY_LEN(unsupported); i++)
            if (option == (int)unsupported[i])
                return FAIL(error, "--%s is for the command line", job_flags[option].name);
        if (!job_spec_check_option(option, values[option], error))
            return false;
    }
    return true;
}

bool script_line_is_command(const char *line)
{
    for (; isblank((unsigned char)*line) || text_starts_with(line, NO_BREAK_SPACE); line++)
        line += !isblank((unsigned char)*line);
    return *line && *line != '\n' && *line != '#';
}

enum directives_result directives_read(struct arena *arena, const char *script, const char *name,
                                       const char **values, struct error *error)
{
    struct header header = {arena};
    enum directives_result result = DIRECTIVES_READ;

    VEC_PUSH(header.words, "gpool");
    VEC_PUSH(header.lines, 0);
    for (const char *line = script; !result && *line && !script_line_is_command(line);
         line = strchrnul(line, '\n'), line += *line != '\0') {
        header.line++;
        if (directive_rest(line) && !add_words(&header, directive_rest(line), error))
            result = DIRECTIVES_UNREADABLE;
    }
    if (!result && header.words.len > 1 && !read_words(&header, values, error))
        result = DIRECTIVES_BAD_OPTION;
    if (result)
        error_set(error, "%s, line %d: %s", name, header.line, error->text);
    VEC_FREE(header.words);
    VEC_FREE(header.lines);
    return result;
}

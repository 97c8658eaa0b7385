#include "tools/jobspec/shell_words.h"

#include <ctype.h>
#include <pwd.h>
#include <string.h>

#include "base/text.h"
#include "tools/jobspec/exports.h"
#include "tools/jobspec/pasted.h"

#define USE_A_SHELL "write -- bash -c '...' to have a shell read it in the job"

/*
 * The state of splitting one line. `text` and `pattern` both hold the current word, but in
 * `pattern` quoted wildcards are escaped.
 */
struct splitter {
    struct line_reader *reader;
    struct arena *arena;
    word_list *words;
    struct buffer text, pattern;
    bool is_started, has_wildcard;
    char quote; /* the quote character that is open, or 0 */
    bool is_quote_pasted;
};

static bool ends_line(char c)
{
    return c == '\0' || c == '\n';
}

static bool ends_word(const char *at)
{
    struct pasted pasted = pasted_read(at, ' ');

    return ends_line(*at) || isblank((unsigned char)(pasted.len ? *pasted.plain : *at));
}

/* Returns the current word's last character, or a blank at the start of a word. */
static char last_character(const struct splitter *in)
{
    return (char)(in->text.len ? in->text.data[in->text.len - 1] : ' ');
}

static void end_word(struct splitter *in)
{
    if (!in->is_started)
        return;
    VEC_PUSH(*in->words, arena_strdup(in->arena, buffer_text(&in->text)));
    if (in->reader->patterns)
        VEC_PUSH(*in->reader->patterns,
                 in->has_wildcard ? arena_strdup(in->arena, buffer_text(&in->pattern)) : NULL);
    buffer_truncate(&in->text, 0);
    buffer_truncate(&in->pattern, 0);
    in->is_started = in->has_wildcard = false;
}

static void add_character(struct splitter *in, char c, bool is_quoted)
{
    bool is_special = c == '*' || c == '?' || c == '[';

    if (c == '\\' || (is_special && is_quoted))
        buffer_add(&in->pattern, "\\", 1);
    buffer_add(&in->pattern, &c, 1);
    buffer_add(&in->text, &c, 1);
    in->has_wildcard |= is_special && !is_quoted;
    in->is_started = true;
}

static void add_quoted(struct splitter *in, const char *text)
{
    for (; *text; text++)
        add_character(in, *text, true);
}

static bool skip_continuation(struct splitter *in)
{
    struct line_reader *reader = in->reader;
    const char *end = reader->at + 1;

    if (*reader->at != '\\' || in->quote == '\'')
        return false;
    /* Blanks after a lone backslash cannot be seen in an editor, so they are ignored. */
    if (!in->is_started)
        end += strspn(end, " \t");
    if (*end != '\n')
        return false;
    reader->at = end + 1;
    reader->line++;
    return true;
}

/*
 * The reader is just past the $. The value is split at blanks only if the variable is a whole,
 * unquoted word.
 */
static bool expand_variable(struct splitter *in, struct error *error)
{
    const char **at = &in->reader->at;
    bool has_braces = **at == '{';
    size_t len = variable_name_length(*at + has_braces);

    if (!len && (ends_word(*at) || (in->quote && !strchr("({@*#?$!0123456789", **at)))) {
        add_quoted(in, "$");
        return true;
    }
    if (!len || (has_braces && (*at)[1 + len] != '}'))
        return FAIL(
            error,
            "only $NAME and ${NAME} are expanded; put this $ in single quotes, or " USE_A_SHELL);

    const char *name = arena_copy(in->arena, *at + has_braces, len), *value = getenv(name);

    *at += len + (has_braces ? strlen("{}") : 0);
    if (variable_is_set_by_node(name))
        return FAIL(error, "$%s has its value only once the job runs; " USE_A_SHELL, name);
    if (!value)
        return FAIL(error, "$%s is not set here; export it, or " USE_A_SHELL, name);

    bool is_split = !in->quote && !in->is_started && ends_word(*at);

    for (; *value; value++) {
        if (is_split && isspace((unsigned char)*value))
            end_word(in);
        else
            add_character(in, *value, !is_split);
    }
    return true;
}

/*
 * The reader is just past the ~, which means a home directory at the start of a word, after an =,
 * or after a : in an assignment.
 */
static void expand_home(struct splitter *in)
{
    const char **at = &in->reader->at, *text = buffer_text(&in->text), *home = NULL;
    char before = last_character(in);
    size_t len = 0;

    while (!ends_word(*at + len) && (*at)[len] != '/')
        len++;
    if (!in->is_started || before == '=' || (before == ':' && text_is_assignment(text))) {
        const struct passwd *account = len ? getpwnam(arena_copy(in->arena, *at, len)) : NULL;

        home = account ? account->pw_dir : len ? NULL : getenv("HOME");
    }
    add_quoted(in, home ? home : "~");
    *at += home ? len : 0;
}

/* Whether a shell would make several words of what follows this {, as in {a,b} or {1..3}. */
static bool starts_brace_list(const char *at)
{
    bool is_list = false;

    for (; !ends_word(at) && *at != '}'; at++)
        is_list |= *at == ',' || text_starts_with(at, "..");
    return is_list && *at == '}';
}

static bool read_unquoted(struct splitter *in, char c, struct error *error)
{
    struct line_reader *reader = in->reader;

    if (c == '>')
        return FAIL(error, "no shell reads this line, so '>' would do nothing; give -o FILE or -e "
                           "FILE before the two dashes, or " USE_A_SHELL);
    if (strchr("|&;<", c))
        return FAIL(error,
                    "no shell reads this line, so '%c' would do nothing; quote it, or " USE_A_SHELL,
                    c);
    if (c == '{' && starts_brace_list(reader->at))
        return FAIL(error, "a list in braces is not expanded; write its words out, or quote it");
    if (isblank((unsigned char)c))
        end_word(in);
    else if (c == '#' && !in->is_started)
        reader->at += strcspn(reader->at, "\n");
    else if (c == '~')
        expand_home(in);
    else
        add_character(in, c, false);
    return true;
}

/* Inside plain quotes, a typographic character is kept as it is. */
static struct pasted pasted_at(const struct splitter *in)
{
    struct pasted pasted = pasted_read(in->reader->at, last_character(in));
    bool counts = !in->quote || (in->is_quote_pasted && pasted.len && *pasted.plain == in->quote);

    return counts ? pasted : (struct pasted){0};
}

static bool read_character(struct splitter *in, struct error *error)
{
    const char **at = &in->reader->at;
    struct pasted pasted = pasted_at(in);
    char c = *(pasted.len ? pasted.plain : *at);

    *at += MAX(pasted.len, 1);
    if (pasted.len && (!c || c == '-')) {
        add_quoted(in, pasted.plain);
    } else if (c == in->quote || (!in->quote && (c == '"' || c == '\''))) {
        in->quote = (char)(in->quote ? 0 : c);
        in->is_quote_pasted = pasted.len > 0;
        in->is_started = true;
    } else if (in->quote != '\'' && c == '$') {
        return expand_variable(in, error);
    } else if (in->quote != '\'' && c == '`') {
        return FAIL(error, "a command in backquotes is not run; " USE_A_SHELL);
    } else if (c == '\\' && !ends_line(**at) &&
               (!in->quote || (in->quote == '"' && strchr("\"\\$`", **at)))) {
        add_character(in, *(*at)++, true);
    } else if (in->quote) {
        add_character(in, c, true);
    } else {
        return read_unquoted(in, c, error);
    }
    return true;
}

/* Whether the character means only itself to a shell, wherever it stands in a word. */
static bool is_plain(char c)
{
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') ||
           (c && strchr("_-+=/.,:@%", c));
}

/*
 * Takes a whole word at once if all of it is plain, and returns whether it did. Most words are, and
 * reading them a character at a time would be a third of the work of a large batch.
 */
static bool take_plain_word(struct splitter *in)
{
    struct line_reader *reader = in->reader;
    size_t len = 0;

    if (in->is_started)
        return false;
    while (reader->at[len] != ' ' && is_plain(reader->at[len]))
        len++;
    if (!len || (reader->at[len] != ' ' && !ends_line(reader->at[len])))
        return false;
    VEC_PUSH(*in->words, arena_copy(in->arena, reader->at, len));
    if (reader->patterns)
        VEC_PUSH(*reader->patterns, NULL);
    reader->at += len + (reader->at[len] == ' ');
    return true;
}

bool shell_words_read_line(struct line_reader *reader, struct arena *arena, word_list *words,
                           struct error *error)
{
    struct splitter in = {reader, arena, words};
    bool valid = true;

    while (valid && !ends_line(*reader->at))
        if (!take_plain_word(&in) && !skip_continuation(&in))
            valid = read_character(&in, error);
    end_word(&in);
    buffer_free(&in.text);
    buffer_free(&in.pattern);
    reader->at += *reader->at != '\0';
    reader->line++;
    return valid && (!in.quote || FAIL(error, "a %c is not closed", in.quote));
}

const char *shell_words_quote(struct arena *arena, const char *word)
{
    struct buffer quoted = {0};
    bool plain = *word != '\0';

    for (const char *at = word; *at; at++) {
        plain &= is_plain(*at);
        if (*at == '\'')
            buffer_add_text(&quoted, "'\\''");
        else
            buffer_add(&quoted, at, 1);
    }
    if (!plain)
        word = arena_printf(arena, "'%s'", buffer_text(&quoted));
    buffer_free(&quoted);
    return word;
}

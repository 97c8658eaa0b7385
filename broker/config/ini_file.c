#include "broker/config/ini_file.h"

#include <ini.h>
#include <string.h>
#include <strings.h>

#include "base/os/files.h"
#include "base/text.h"

char *setting_bare(char *text)
{
    static const char *const quotes[] = {"\"", "'", "\u201c", "\u201d", "\u2018", "\u2019"};

    for (size_t i = 0; i < ARRAY_LEN(quotes); i++)
        for (char *at; (at = strstr(text, quotes[i]));)
            memmove(at, at + strlen(quotes[i]), strlen(at + strlen(quotes[i])) + 1);
    return text_trim(text);
}

/*
 * Returns the length of the quoted string that starts the text, with its quotes. Returns 0 if there
 * is none, or if it is not closed on this line.
 */
static size_t quoted_len(const char *text)
{
    if (*text != '"' && *text != '\'')
        return 0;

    size_t close = 1 + strcspn(text + 1, (char[]){*text, '\n', '\0'});

    return text[close] == *text ? close + 1 : 0;
}

/* A quote counts only at the start of a word, so that an apostrophe does not hide a comment. */
static size_t len_before_comment(const char *line)
{
    size_t at = 0;

    while (!strchr("#;\n", line[at])) {
        size_t quoted = at && strchr(" \t=:", line[at - 1]) ? quoted_len(line + at) : 0;

        at += MAX(quoted, 1);
    }
    return at;
}

/* Removes a command's quotes only if one pair encloses the whole command. */
static char *bare_command(char *text)
{
    size_t len = strlen(text = text_trim(text));

    if (!strpbrk(text, "\"'"))
        return setting_bare(text);
    if (quoted_len(text) != len)
        return text;
    text[len - 1] = '\0';
    return text_trim(text + 1);
}

struct key_line {
    char key[NAME_MAX_BYTES + 1];
    int line;
};

struct reading {
    struct ini_reader reader;
    const char *rest;
    char text[INI_MAX_LINE]; /* this line, since inih cuts values at a quoted ';' */
    int line, failed_line;
    VEC(struct key_line) keys;
    struct error *error;
};

static int take_setting(void *context, const char *section, const char *key, const char *cut_value)
{
    struct reading *reading = context;
    struct key_line seen = {.line = reading->line};
    const char *command_key = reading->reader.command_key;
    char *value = reading->text + strcspn(reading->text, "=:") + 1;

    (void)section;
    (void)cut_value;
    snprintf(seen.key, sizeof(seen.key), "%s", key);
    VEC_PUSH(reading->keys, seen);
    value = command_key && strcasecmp(key, command_key) == 0 ? bare_command(value)
                                                             : setting_bare(value);
    if (!reading->reader.set(reading->reader.context, key, value, reading->error)) {
        reading->failed_line = reading->line;
        error_set(reading->error, "%s: %s", key, reading->error->text);
    }
    return true;
}

/* Headings are read here, since inih truncates long ones and skips a section that has no keys. */
static void take_heading(struct reading *reading, char *line)
{
    char *close = *line == '[' ? strchr(line, ']') : NULL;

    if (!close)
        return;
    *close = '\0';
    if ((*setting_bare(close + 1) &&
         !FAIL(reading->error, "put what follows the heading on a line of its own")) ||
        !reading->reader.open_section(reading->reader.context, line + 1, reading->error))
        reading->failed_line = reading->line;
    *line = '\0';
}

/*
 * Gives inih the next line, without its comment. The indentation is removed too, since inih would
 * take an indented line to continue the one before.
 */
static char *next_line(char *out, int size, void *context)
{
    struct reading *reading = context;

    if (!*reading->rest || reading->failed_line)
        return NULL;

    const char *line = reading->rest + strspn(reading->rest, " \t");
    size_t len = strcspn(line, "\n"), before_comment = len_before_comment(line);

    reading->rest = line + len + (line[len] != '\0');
    reading->line++;
    if (before_comment + 1 < (size_t)size)
        snprintf(out, (size_t)size, "%.*s", (int)before_comment, line);
    else
        snprintf(out, (size_t)size, "too long");
    for (char *at; (at = strstr(out, NO_BREAK_SPACE));)
        at[0] = at[1] = ' ';

    size_t indent = strspn(out, " \t");

    memmove(out, out + indent, strlen(out + indent) + 1);
    take_heading(reading, out);
    snprintf(reading->text, sizeof(reading->text), "%s", out);
    return out;
}

/* Returns the number of the line at fault, or 0. */
static int read_all_lines(struct reading *reading)
{
    int bad_line = ini_parse_stream(next_line, reading, take_setting, reading);
    const char *key;

    if (bad_line)
        error_set(reading->error, "write 'key = value' or '[section]', in under %d bytes",
                  INI_MAX_LINE - 1);
    if (bad_line || reading->failed_line || !reading->reader.complete ||
        reading->reader.complete(reading->reader.context, &key, reading->error))
        return bad_line ? bad_line : reading->failed_line;
    error_set(reading->error, "%s: %s", key, reading->error->text);
    VEC_EACH (seen, reading->keys)
        if (strcasecmp(seen->key, key) == 0)
            bad_line = seen->line;
    return MAX(bad_line, 1);
}

bool ini_text_read(const char *name, const char *text, struct ini_reader reader,
                   struct error *error)
{
    struct reading reading = {reader, text, .error = error};
    int bad_line = read_all_lines(&reading);

    VEC_FREE(reading.keys);
    return !bad_line || FAIL(error, "%s, line %d: %s", name, bad_line, error->text);
}

bool ini_file_read(const char *path, struct ini_reader reader, struct error *error)
{
    struct buffer text = {0};
    bool is_read = file_read_text(path, INI_FILE_MOST_BYTES, &text, error) &&
                   ini_text_read(path, buffer_text(&text), reader, error);

    buffer_free(&text);
    return is_read;
}

#include "broker/config.h"

#include <ini.h>
#include <string.h>
#include <strings.h>

#include "base/clock.h"
#include "base/files.h"
#include "broker/settings.h"

enum {
    FILE_MOST_BYTES = 1024 * 1024,
    DEFAULT_HEARTBEAT_S = 5,
    DEFAULT_KEEP_S = 30 * 24 * 3600,
    DEFAULT_KEEP_FILES_S = 7 * 24 * 3600,
    DEFAULT_SEND_QUOTA_MIB = 20 * 1024
};

struct key_line {
    char key[24];
    int line;
};

struct reading {
    struct config *config;
    const char *rest;
    struct section section;
    int line, failed_line;
    VEC(struct key_line) keys;
    struct error *error;
};

static int take_setting(void *context, const char *section, const char *key, const char *raw_value)
{
    struct reading *reading = context;
    struct key_line seen = {.line = reading->line};
    char value[INI_MAX_LINE];

    (void)section;
    snprintf(seen.key, sizeof(seen.key), "%s", key);
    VEC_PUSH(reading->keys, seen);
    snprintf(value, sizeof(value), "%.*s", (int)strcspn(raw_value, "#;"), raw_value);
    if (!section_set(reading->config, &reading->section, key, setting_bare(value),
                     reading->error)) {
        reading->failed_line = reading->line;
        error_set(reading->error, "%s: %s", key, reading->error->text);
    }
    return true;
}

/* inih cuts long headings short, and does not tell of a section without keys. */
static void take_heading(struct reading *reading, char *line)
{
    char *close = *line == '[' ? strchr(line, ']') : NULL;

    if (!close)
        return;
    *close = '\0';
    if ((*setting_bare(close + 1) &&
         !FAIL(reading->error, "put what follows the heading on a line of its own")) ||
        !section_open(reading->config, line + 1, &reading->section, reading->error))
        reading->failed_line = reading->line;
    *line = '\0';
}

/* Hands inih one line, counted, and unindented so that it is no continuation. */
static char *next_line(char *out, int size, void *context)
{
    struct reading *reading = context;

    if (!*reading->rest || reading->failed_line)
        return NULL;

    const char *line = reading->rest + strspn(reading->rest, " \t");
    size_t len = strcspn(line, "\n"), before_comment = strcspn(line, "#;\n");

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
    return out;
}

/* Returns the line at fault, or 0. */
static int read_all_lines(struct reading *reading)
{
    int bad_line = ini_parse_stream(next_line, reading, take_setting, reading);
    const char *key;

    if (bad_line)
        error_set(reading->error, "write 'key = value' or '[section]', in under %d bytes",
                  INI_MAX_LINE - 1);
    if (bad_line || reading->failed_line ||
        settings_complete(reading->config, &key, reading->error))
        return bad_line ? bad_line : reading->failed_line;
    error_set(reading->error, "%s: %s", key, reading->error->text);
    VEC_EACH (seen, reading->keys)
        if (strcasecmp(seen->key, key) == 0)
            bad_line = seen->line;
    return MAX(bad_line, 1);
}

bool config_load(const char *path, struct config *config, struct error *error)
{
    struct buffer text = {0};

    *config = (struct config){rules_default(), DEFAULT_HEARTBEAT_S * SECOND_US, DEFAULT_KEEP_S,
                              DEFAULT_KEEP_FILES_S, DEFAULT_SEND_QUOTA_MIB};
    if (!path)
        return true;
    if (!file_read_text(path, FILE_MOST_BYTES, &text, error))
        return false;

    struct reading reading = {.config = config, .rest = buffer_text(&text), .error = error};
    int bad_line = read_all_lines(&reading);

    VEC_FREE(reading.keys);
    buffer_free(&text);
    if (bad_line)
        rules_free(&config->rules);
    return !bad_line || FAIL(error, "%s, line %d: %s", path, bad_line, error->text);
}

#include "broker/config.h"

#include <ctype.h>
#include <ini.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "base/clock.h"
#include "base/files.h"
#include "base/text.h"
#include "base/units.h"

enum {
    FILE_MOST_BYTES = 1024 * 1024,
    DEFAULT_HEARTBEAT_S = 5,
    MOST_HEARTBEAT_S = 600,
    DEFAULT_KEEP_S = 30 * 24 * 3600,
    LEAST_HEARTBEATS_PER_LEASE = 6
};

struct reading {
    struct config *config;
    const char *rest;
    int line, failed_line;
    struct error *error;
};

static bool choose(const char *value, const char *usual, const char *other, bool *is_other,
                   struct error *error)
{
    *is_other = other && strcasecmp(value, other) == 0;
    return *is_other || strcasecmp(value, usual) == 0 ||
           FAIL(error, "'%s' is not available; write %s%s%s", value, usual, other ? " or " : "",
                other ? other : "");
}

static bool refuse_key(const char *key, struct error *error)
{
    static const char *const keys[] = {"policy",        "ordinal_ties", "patience",
                                       "placement",     "backfill",     "heartbeat",
                                       "requeue_after", "keep_finished"};

    for (size_t i = 0; i < ARRAY_LEN(keys); i++)
        if (text_resembles(key, keys[i]))
            return FAIL(error, "unknown key; did you mean '%s'?", keys[i]);
    return FAIL(error, "unknown key; [grid] takes policy, ordinal_ties, patience, placement, "
                       "backfill, heartbeat, requeue_after and keep_finished");
}

/* 0 stands for endless. */
static bool parse_period(const char *value, uint32_t *seconds, struct error *error)
{
    *seconds = 0;
    return strcasecmp(value, "never") == 0 || strcasecmp(value, "forever") == 0 ||
           parse_duration_s(value, seconds, error);
}

static bool set_grid(struct config *config, const char *key, const char *value, struct error *error)
{
    uint32_t seconds = 0;
    bool other = false, valid;

    if (strcasecmp(key, "policy") == 0)
        return choose(value, "ordinal", NULL, &other, error);
    if (strcasecmp(key, "placement") == 0)
        return choose(value, "min-min", NULL, &other, error);
    if (strcasecmp(key, "ordinal_ties") == 0)
        return choose(value, "turn", "submission", &config->rules.ties_by_submission, error);
    if (strcasecmp(key, "requeue_after") == 0)
        return parse_period(value, &config->rules.lease_s, error);
    if (strcasecmp(key, "keep_finished") == 0)
        return parse_period(value, &config->keep_s, error);
    if (strcasecmp(key, "backfill") == 0) {
        valid = choose(value, "easy", "off", &other, error);
        config->rules.backfill = !other;
    } else if (strcasecmp(key, "patience") == 0) {
        valid = parse_duration_s(value, &seconds, error);
        config->rules.patience_us = seconds * SECOND_US;
    } else if (strcasecmp(key, "heartbeat") == 0) {
        valid = parse_duration_s(value, &seconds, error) &&
                ((seconds && seconds <= MOST_HEARTBEAT_S) || FAIL(error, "write from 1s to 10m"));
        config->heartbeat_us = seconds * SECOND_US;
    } else {
        valid = refuse_key(key, error);
    }
    return valid;
}

static bool set_speed(struct rules *rules, const char *model, const char *value,
                      struct error *error)
{
    char *end;
    double speed = strtod(value, &end);

    if (*end || !(speed >= 0.01 && speed <= 100))
        return FAIL(error, "'%s' is not a speed; write from 0.01 to 100, where an A100 is 1",
                    value);
    if (rules->speed_count == MOST_SPEED_RULES || strlen(model) > GPU_MODEL_MAX_BYTES)
        return FAIL(error, "there can be %d speeds, for models of up to %d bytes", MOST_SPEED_RULES,
                    GPU_MODEL_MAX_BYTES);

    struct speed_rule *rule = &rules->speeds[rules->speed_count++];

    snprintf(rule->model, sizeof(rule->model), "%s", model);
    rule->speed = (uint32_t)(speed * REFERENCE_SPEED + 0.5);
    return true;
}

/* Drops surrounding blanks and quotes. */
static const char *bare(char *text)
{
    size_t len = strlen(text += strspn(text, " \t"));

    while (len && isspace((unsigned char)text[len - 1]))
        text[--len] = '\0';
    if (len >= 2 && (*text == '"' || *text == '\'') && text[len - 1] == *text) {
        text[len - 1] = '\0';
        text++;
    }
    return text;
}

static int take_setting(void *context, const char *raw_section, const char *key,
                        const char *raw_value)
{
    struct reading *reading = context;
    struct {
        char section[INI_MAX_LINE], value[INI_MAX_LINE];
    } copy;
    struct error error;
    bool valid;

    snprintf(copy.section, sizeof(copy.section), "%s", raw_section);
    snprintf(copy.value, sizeof(copy.value), "%.*s", (int)strcspn(raw_value, "#;"), raw_value);

    const char *section = bare(copy.section), *value = bare(copy.value);

    if (strcasecmp(section, "grid") == 0)
        valid = set_grid(reading->config, key, value, &error);
    else if (strcasecmp(section, "speed") == 0)
        valid = set_speed(&reading->config->rules, key, value, &error);
    else if (!*section)
        valid = FAIL(&error, "put [grid] on a line above it");
    else
        valid = FAIL(&error, "this version has no section [%s], only [grid] and [speed]", section);
    if (!valid && !reading->failed_line) {
        reading->failed_line = reading->line;
        error_set(reading->error, "%s: %s", key, error.text);
    }
    return valid;
}

/* Hands inih one line, counted, and unindented so that it is no continuation. */
static char *next_line(char *out, int size, void *context)
{
    struct reading *reading = context;

    if (!*reading->rest)
        return NULL;

    const char *line = reading->rest + strspn(reading->rest, " \t");
    size_t len = strcspn(line, "\n"), before_comment = strcspn(line, "#;\n");

    reading->rest = line + len + (line[len] != '\0');
    reading->line++;
    if (before_comment + 1 < (size_t)size)
        snprintf(out, (size_t)size, "%.*s", (int)len, line);
    else
        snprintf(out, (size_t)size, "too long");
    for (char *at; (at = strstr(out, NO_BREAK_SPACE));)
        at[0] = at[1] = ' ';
    return out;
}

bool config_load(const char *path, struct config *config, struct error *error)
{
    struct buffer text = {0};

    *config = (struct config){rules_default(), DEFAULT_HEARTBEAT_S * SECOND_US, DEFAULT_KEEP_S};
    if (!path)
        return true;
    if (!file_read_text(path, FILE_MOST_BYTES, &text, error))
        return false;

    struct reading reading = {.config = config, .rest = buffer_text(&text), .error = error};
    int bad_line = ini_parse_stream(next_line, &reading, take_setting, &reading);

    buffer_free(&text);
    /* A shorter lease could run out on a sound link. */
    if (config->rules.lease_s)
        config->rules.lease_s =
            MAX(config->rules.lease_s,
                LEAST_HEARTBEATS_PER_LEASE * (uint32_t)(config->heartbeat_us / SECOND_US));
    if (bad_line && bad_line != reading.failed_line)
        error_set(error, "write 'key = value' or '[section]', in under %d bytes", INI_MAX_LINE - 1);
    return !bad_line || FAIL(error, "%s, line %d: %s", path, bad_line, error->text);
}

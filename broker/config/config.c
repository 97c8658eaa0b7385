#include "broker/config/config.h"

#include "base/clock.h"
#include "base/os/files.h"
#include "broker/config/ini_file.h"
#include "broker/config/settings.h"
#include "broker/core/core.h"

enum {
    DEFAULT_HEARTBEAT_S = 5,
    DEFAULT_KEEP_S = 30 * 24 * 3600,
    DEFAULT_KEEP_FILES_S = 7 * 24 * 3600,
    DEFAULT_SEND_QUOTA_MIB = 20 * 1024,
    DEFAULT_GRANT_S = 600
};

struct reading {
    struct config *config;
    size_t most_sections; /* of groups, and of users */
    struct section section;
};

static bool open_section(void *context, char *heading, struct error *error)
{
    struct reading *reading = context;
    const struct rules *rules = &reading->config->rules;

    return section_open(reading->config, heading, &reading->section, error) &&
           (MAX(rules->groups.len, rules->users.len) <= reading->most_sections ||
            FAIL(error, "there can be %zu [%s] sections", reading->most_sections,
                 reading->section.kind->name));
}

static bool set(void *context, const char *key, const char *value, struct error *error)
{
    struct reading *reading = context;

    return section_set(reading->config, &reading->section, key, value, error);
}

static bool complete(void *context, const char **key, struct error *error)
{
    return settings_complete(((struct reading *)context)->config, key, error);
}

struct config config_default(void)
{
    return (struct config){.rules = rules_default(),
                           .heartbeat_us = DEFAULT_HEARTBEAT_S * SECOND_US,
                           .keep_s = DEFAULT_KEEP_S,
                           .keep_files_s = DEFAULT_KEEP_FILES_S,
                           .send_quota_mib = DEFAULT_SEND_QUOTA_MIB,
                           .grant_s = DEFAULT_GRANT_S,
                           .naming = {"", ""}};
}

bool config_parse(struct config_source source, struct config *config, struct error *error)
{
    struct arena *arena = &config->rules.arena;
    struct reading reading = {config, source.most_sections ? source.most_sections : SIZE_MAX};

    *config = config_default();
    config->text = arena_strdup(arena, source.text);
    config->naming = (struct naming){arena_strdup(arena, source.naming.site),
                                     arena_strdup(arena, source.naming.first_site)};
    if (ini_text_read(source.name, source.text,
                      (struct ini_reader){&reading, open_section, set, complete, "hook"}, error))
        return true;
    rules_free(&config->rules);
    return false;
}

bool config_load_for(const char *path, struct naming naming, struct config *config,
                     struct error *error)
{
    struct buffer text = {0};

    *config = config_default();

    bool is_loaded =
        !path ||
        (file_read_text(path, INI_FILE_MOST_BYTES, &text, error) &&
         config_parse((struct config_source){path, buffer_text(&text), naming}, config, error));

    buffer_free(&text);
    return is_loaded;
}

bool config_load(const char *path, struct config *config, struct error *error)
{
    return config_load_for(path, (struct naming){"", ""}, config, error);
}

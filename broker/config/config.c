#include "broker/config/config.h"

#include "base/clock.h"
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
    struct section section;
};

static bool open_section(void *context, char *heading, struct error *error)
{
    struct reading *reading = context;

    return section_open(reading->config, heading, &reading->section, error);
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

bool config_load(const char *path, struct config *config, struct error *error)
{
    *config =
        (struct config){rules_default(),      DEFAULT_HEARTBEAT_S * SECOND_US, DEFAULT_KEEP_S,
                        DEFAULT_KEEP_FILES_S, DEFAULT_SEND_QUOTA_MIB,          DEFAULT_GRANT_S};
    if (!path || ini_file_read(path,
                               (struct ini_reader){&(struct reading){config}, open_section, set,
                                                   complete, "hook"},
                               error))
        return true;
    rules_free(&config->rules);
    return false;
}

/* The settings that `gpool up` remembers in up.json, and where its daemons keep their files. */
#pragma once

#include "base/arena.h"
#include "base/os/files.h"
#include "base/parse/flags.h"

/*
 * Each is also the index of its flag in up_flags, whose name is its key in up.json. `gpool up`
 * relies on the order: the worker's settings end at SETTING_RUN_AS, and the broker's follow.
 */
enum setting {
    SETTING_GPUS,
    SETTING_CPUS,
    SETTING_MEM,
    SETTING_MAP,
    SETTING_GUESTS,
    SETTING_SCRATCH,
    SETTING_TASK_PORT,
    SETTING_XDP,
    SETTING_RUN_AS,
    SETTING_CONFIG,
    SETTING_LISTEN,
    SETTING_ADVERTISE,
    SETTING_BROKER_STATE,
    SETTING_STATE,
    SETTING_SITE,
    SETTING_NO_WORKER,
    SETTING_NO_FORWARD,
    SETTING_COUNT,
    UP_FLAG_WORKER = SETTING_COUNT,
    UP_FLAG_FORWARD,
    UP_FLAG_JSON,
    UP_FLAG_COUNT,
};

extern const struct flag up_flags[UP_FLAG_COUNT];

/* A setting that is not set is NULL. All are NULL before the first `gpool up`. */
struct up_settings {
    const char *values[SETTING_COUNT];
};

bool up_settings_load(struct arena *arena, struct up_settings *settings, struct error *error);
bool up_settings_save(const struct up_settings *settings, struct error *error);
/* Keeps other `gpool up` and `gpool down` commands waiting until this process ends. */
bool up_settings_lock(struct error *error);

/* `role` is "broker" or "worker". */
struct path daemon_state(const struct up_settings *settings, const char *role);
struct path daemon_log(const struct up_settings *settings, const char *role);
/* Returns the daemon's pid, or 0 if it is not running. */
pid_t daemon_running(const struct up_settings *settings, const char *role);

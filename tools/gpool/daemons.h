/* The broker and worker that `gpool up` keeps in the background, and the settings it remembers. */
#pragma once

#include "base/arena.h"
#include "base/flags.h"
#include "base/process.h"

/* Named as the flags of `gpool up` are. */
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
    SETTING_STATE,
    SETTING_SITE,
    SETTING_NO_WORKER,
    SETTING_COUNT,
    UP_FLAG_WORKER = SETTING_COUNT,
    UP_FLAG_JSON,
    UP_FLAG_COUNT,
};

extern const struct flag up_flags[UP_FLAG_COUNT];

/* NULL where one is not set. All are NULL before the first `gpool up`. */
struct settings {
    const char *values[SETTING_COUNT];
};

bool settings_load(struct arena *arena, struct settings *settings, struct error *error);
bool settings_save(const struct settings *settings, struct error *error);
/* Keeps other `gpool up` and `gpool down` commands waiting until this process ends. */
bool settings_lock(struct error *error);

/* `role` is "broker" or "worker". */
struct path daemon_state(const struct settings *settings, const char *role);
struct path daemon_log(const struct settings *settings, const char *role);
/* 0 if it does not run. */
pid_t daemon_running(const struct settings *settings, const char *role);
/* Returns once it is gone. */
bool daemon_stop(const struct settings *settings, const char *role, struct error *error);

struct daemon_call {
    const char *role;
    const char *arguments[32];
    size_t count;
    const char *input; /* for its standard input, or NULL */
};

/* Adds `flag value`, unless the value is NULL. */
void daemon_call_add(struct daemon_call *call, const char *flag, const char *value);
/*
 * Starts the program with its --state, and returns the line that it prints when it is ready.
 * If it ends first, returns NULL with the last line of its log as the error.
 */
char *daemon_start(struct arena *arena, const struct settings *settings,
                   const struct daemon_call *call, struct error *error);

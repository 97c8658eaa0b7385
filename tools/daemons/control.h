/*
 * The daemons on this machine, as the commands see them. This header starts and stops the broker
 * and worker of `gpool up`, up_settings.h has the settings that it remembers, and services.h has
 * the paths of the systemd services that `gpool setup` makes.
 *
 * This folder may use tools/print, client, files and jobspec, and base and proto.
 */
#pragma once

#include "tools/daemons/up_settings.h"

/* Sends SIGTERM, and SIGKILL if that is not enough. Returns once the daemon is gone. */
bool daemon_stop(const struct up_settings *settings, const char *role, struct error *error);

struct daemon_call {
    const char *role;
    const char *arguments[32];
    size_t count;
    const char *input;   /* text for the daemon's standard input, or NULL */
    bool is_not_awaited; /* do not wait for it to be ready, and return an empty line */
};

/* Adds `flag value`, unless the value is NULL. */
void daemon_call_add(struct daemon_call *call, const char *flag, const char *value);
/*
 * Starts the daemon with its --state, and returns the line that it prints when it is ready. If it
 * ends first, returns NULL with the last line of its log as the error.
 */
char *daemon_start(struct arena *arena, const struct up_settings *settings,
                   const struct daemon_call *call, struct error *error);

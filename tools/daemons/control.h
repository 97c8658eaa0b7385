/* Starting and stopping the broker and worker that `gpool up` keeps in the background. */
#pragma once

#include "tools/daemons/up_settings.h"

/* Returns once it is gone, also if it was already ending. */
bool daemon_stop(const struct up_settings *settings, const char *role, struct error *error);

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
char *daemon_start(struct arena *arena, const struct up_settings *settings,
                   const struct daemon_call *call, struct error *error);

/* gpool shell, and the terminal that gpool run --pty shares with it. */
#pragma once

#include "tools/submit/context.h"

/* Of this process's own; 24 by 80 if it has none. */
Terminal *terminal_describe(struct arena *arena);
/*
 * Joins this terminal to the job's own until the job ends, and again after a break. False on
 * failure, and once the client's `interrupt_fd` is readable.
 */
bool terminal_attach(struct context *context, const JobRef *ref);

command command_shell;

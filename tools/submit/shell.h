/* `gpool shell`, and the terminal of `gpool run --pty`. */
#pragma once

#include "tools/submit/context.h"

/* Describes this process's terminal. The size is 24 by 80 if there is none. */
Terminal *terminal_describe(struct arena *arena);
/*
 * Connects this terminal to the job's own until the job ends, and reconnects after a break. Returns
 * false on failure, and once the client's `interrupt_fd` is readable.
 */
bool terminal_attach(struct context *context, const JobRef *ref);

command command_shell;

/* Has bubblewrap make a sandbox's namespaces and mounts, and start its init process. */
#pragma once

#include "worker/ipc/sandbox.h"

/*
 * Returns the pid of the init process, which takes over this process's standard input, or -1 on
 * failure. `*alive_fd` is a pipe that hangs up when the init process has ended.
 */
pid_t bubblewrap_start(const struct sandbox_request *request, int *alive_fd, struct error *error);

/* Has bubblewrap make a sandbox's namespaces and mounts, and start its init process. */
#pragma once

#include "worker/ipc/sandbox.h"

/*
 * Returns the init process, which takes over this one's standard input, or -1 on failure.
 * `*alive_fd` is a pipe that hangs up when that process has ended.
 */
pid_t bubblewrap_start(const struct sandbox_request *request, int *alive_fd, struct error *error);

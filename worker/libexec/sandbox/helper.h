/* Starts bubblewrap or slirp4netns, and reports why it failed. */
#pragma once

#include <sys/types.h>

#include "base/error.h"

struct helper {
    char name[32]; /* a copy, since its command may be freed before it is awaited */
    pid_t pid;
    int errors_fd;
};

/*
 * Finds the program on the PATH. Its descriptor i is fds[i], or /dev/null where that is negative,
 * and its standard error is collected. It inherits the blocked signals, so that what is sent to
 * the job does not end it. With `has_own_mounts`, nothing that it mounts reaches the node.
 */
bool helper_start(struct helper *helper, char **argv, const int *fds, int fd_count,
                  bool has_own_mounts, struct error *error);
/* Waits for a byte at `ready_fd`. If none comes, the error holds what the program printed. */
bool helper_await(struct helper *helper, int ready_fd, struct error *error);

/* Messages on a Unix socket that may carry one descriptor. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

/* Never waits. `passed` is -1 for none. */
bool fd_passing_send(int fd, const void *data, size_t size, int passed);
/* False unless `size` bytes came, with one descriptor at most. `*passed` gets that, or else -1. */
bool fd_passing_receive(int fd, void *data, size_t size, int flags, int *passed);
/* The same for up to `size` bytes of a stream. Returns how many came, or -1. */
ssize_t fd_passing_receive_some(int fd, void *data, size_t size, int flags, int *passed);

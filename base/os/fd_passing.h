/* Messages on a Unix socket that may carry one descriptor. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

/* Sends without blocking. `passed` is the descriptor to send along, or -1 for none. */
bool fd_passing_send(int fd, const void *data, size_t size, int passed);
/*
 * Returns false unless exactly `size` bytes came, with at most one descriptor. Sets `*passed` to
 * that descriptor, or to -1.
 */
bool fd_passing_receive(int fd, void *data, size_t size, int flags, int *passed);
/* Like fd_passing_receive, but takes up to `size` bytes. Returns how many came, or -1. */
ssize_t fd_passing_receive_some(int fd, void *data, size_t size, int flags, int *passed);

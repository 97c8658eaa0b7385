/* Helpers for running system programs such as git and mv, and for removing a folder. */
#pragma once

#include "base/error.h"

#define WORDS(...) ((const char *const[]){__VA_ARGS__, NULL})

/*
 * Runs `words`, which end with NULL, through env(1), and waits for it. `fds` are as for
 * program_start. Returns its exit status, or -1 if it did not start or was killed.
 */
int system_run(const char *const *words, const int *fds, int fd_count, struct error *error);
/* Removes a folder and everything in it. It does not follow links. */
void folder_remove(const char *path);

/* What the client asks of the system's own programs and library when it handles files. */
#pragma once

#include "base/error.h"

#define WORDS(...) ((const char *const[]){__VA_ARGS__, NULL})

/*
 * Runs `words`, which end with NULL, through env(1) and waits for it. Descriptors are as for
 * program_start. Returns its exit status, or -1 if it was not started or was killed.
 */
int system_run(const char *const *words, const int *fds, int fd_count, struct error *error);
/* Removes a folder with all that is in it, and follows no link. */
void folder_remove(const char *path);

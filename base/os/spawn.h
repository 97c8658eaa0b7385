/* Finding and starting other programs. */
#pragma once

#include "base/os/files.h"

/* Finds one of gpool's programs beside this one, or across from bin to libexec/gpool or back. */
bool spawn_find_program(const char *name, struct path *path, struct error *error);
/* The folder that holds sbatch and the other Slurm front ends. */
bool spawn_find_front_ends(struct path *folder, struct error *error);
/*
 * Starts a program in a session of its own. Its descriptor i is fds[i], or /dev/null where that
 * is negative; it inherits no others, and no blocked or ignored signal. Returns -1 on failure.
 */
pid_t spawn_program(char *const argv[], const int *fds, int fd_count, struct error *error);
/* Whether a folder of PATH has a file of this name. Safe after vfork. */
bool spawn_is_on_path(const char *command);
/*
 * The errno to report after a search of PATH for `command` failed with `cause`. As for a shell, a
 * folder that cannot be searched holds nothing. Safe after vfork.
 */
int spawn_search_errno(const char *command, int cause);

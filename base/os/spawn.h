/* Finding and starting other programs. */
#pragma once

#include "base/os/files.h"

/*
 * Finds one of gpool's programs. It looks in this program's own folder, and then in whichever of
 * bin and libexec/gpool this program is not in.
 */
bool spawn_find_program(const char *name, struct path *path, struct error *error);
/* Finds the folder that holds sbatch and the other Slurm front ends. */
bool spawn_find_front_ends(struct path *folder, struct error *error);
/*
 * Starts a program in a session of its own. Its descriptor i is fds[i], or /dev/null where that
 * is negative; it inherits no others, and no blocked or ignored signal. Returns -1 on failure.
 */
pid_t spawn_program(char *const argv[], const int *fds, int fd_count, struct error *error);
/* Returns whether some folder in PATH has a file of this name. It is safe to call after vfork. */
bool spawn_is_on_path(const char *command);
/*
 * Returns the errno to report after a search of PATH for `command` failed with `cause`. As in a
 * shell, a folder that cannot be searched gives "not found" rather than "permission denied". It is
 * safe to call after vfork.
 */
int spawn_search_errno(const char *command, int cause);

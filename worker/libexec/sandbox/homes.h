/* Finds the node's home folders, and the other places at which a folder is mounted. */
#pragma once

#include <sys/types.h>

#include "base/arena.h"

typedef VEC(const char *) path_list;

struct mount_entry {
    const char *device, *root, *point, *type; /* `root` is the folder within the filesystem */
};
typedef VEC(struct mount_entry) mount_table;

/* What follows `folder` in `path`, which is empty or starts with a slash. NULL if not within. */
const char *path_within(const char *path, const char *folder);
mount_table mount_table_read(struct arena *arena);
/* Adds the other paths that lead to this one's folder, through bind mounts and the like. */
void mount_table_aliases(const mount_table *mounts, struct arena *arena, const char *path,
                         path_list *aliases);
/*
 * Returns each person's home, those of the worker's and the job's accounts, and each folder that
 * exists to hold homes. The paths have no symbolic links.
 */
path_list homes_find(struct arena *arena, const mount_table *mounts, uid_t job_uid);

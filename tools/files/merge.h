/*
 * Moves downloaded files into a user's folder without destroying any data there. Each new file gets
 * its own name. Whatever had that name, or stands where a folder is needed, is first moved to a new
 * folder in REPLACED_FOLDER, unless it is the same as the new file. No link is followed and no
 * rename overwrites anything, so this also holds if a merge is interrupted or two run at once.
 */
#pragma once

#include "base/os/files.h"
#include "tools/files/output_lists.h"

/* Set the first four fields, and leave the rest zero. */
struct merge {
    const char *folder;
    const char *label; /* the name of the subfolder for files that are moved aside */
    /* Called for each file that is moved aside. Both paths are relative to `folder`. */
    void (*note_move)(void *context, const char *path, const char *new_path);
    void *context;
    struct path aside; /* relative to `folder`; empty until something is moved aside */
};

/* Moves an entry from below `source` to `path`, which is relative to the merge's folder. */
bool merge_entry(struct merge *merge, const char *source, const struct output_entry *entry,
                 const char *path, struct error *error);

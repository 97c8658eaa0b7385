/*
 * Finds what git ignores below a directory. Git itself is asked, once for each repository that the
 * walk enters, so nested repositories and submodules follow their own rules. Outside a repository,
 * .gitignore files count as they would in a new one.
 */
#pragma once

#include "proto/files/walk.h"

/* Set the first two fields, and leave the rest zero. */
struct git_ignores {
    struct arena *arena;
    const char *directory;
    struct git_path *paths;
};

/*
 * Sets `*is_ignored`, or fails if git cannot tell. What is inside an ignored folder does not count
 * as ignored itself, because a walk enters such a folder only when the user has named it.
 */
bool git_ignores_entry(struct git_ignores *ignores, const struct walk_entry *entry,
                       bool *is_ignored, struct error *error);
void git_ignores_free(struct git_ignores *ignores);

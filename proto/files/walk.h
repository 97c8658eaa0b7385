/* Goes through the chosen files below a directory, in the same order every time. */
#pragma once

#include <sys/stat.h>

#include "proto/files/paths.h"

/* Why one of the names that stay behind is skipped. */
#define WALK_NOT_NAMED "not named"

struct walk_entry {
    const char *path;
    struct stat info;   /* of a folder, a plain file or a link that stays inside */
    const char *target; /* of a link */
    int folder_fd;
    const char *name;
    bool is_followed;
};

struct walk {
    struct patterns chosen;
    struct patterns excluded;  /* one without a slash matches a name at any depth */
    bool *found;               /* see patterns_judge */
    bool follows_named;        /* a link that a pattern names stands for what it points to */
    bool skips_unreadable;     /* instead of failing */
    const struct stat *secret; /* a folder that is left out even if it is named, or NULL */
    bool (*visit)(void *context, const struct walk_entry *entry, struct error *error);
    void (*skip)(void *context, const char *path, const char *why); /* may be NULL */
    void *context;
};

bool walk_run(const struct walk *walk, const char *directory, struct error *error);
/* Fails, or skips it, for what errno says. */
bool walk_cannot_read(const struct walk *walk, const char *path, struct error *error);

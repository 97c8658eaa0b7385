/* Visits the selected files below a directory, in the same order every time. */
#pragma once

#include <sys/stat.h>

#include "proto/files/paths.h"

/* The expected reasons for skipping an entry, which callers tell apart from the others. */
#define WALK_NOT_NAMED "goes only if it is named"
#define WALK_EXCLUDED "excluded"

struct walk_entry {
    const char *path;
    struct stat info;   /* of a folder, a plain file, or a link that stays inside */
    const char *target; /* where a symbolic link points; otherwise NULL */
    int folder_fd;
    const char *name;
    bool is_followed;            /* the entry is a link, and `info` describes its target */
    const char *must_lead_below; /* the folder that a followed link may not leave, or NULL */
    bool is_named; /* a pattern matches this very path, and not only a folder above it */
};

/* Why an entry is skipped unless a pattern names it. */
struct withholding {
    const char *why;       /* NULL if it is not skipped */
    bool needs_exact_name; /* a wildcard that matches it does not count */
};

struct walk {
    struct patterns chosen;
    struct patterns excluded; /* a pattern without a slash matches a name at any depth */
    /* If set, these get a true for each pattern that matched something. */
    bool *found, *found_excluded;
    enum {
        LINKS_AS_THEY_ARE,
        LINKS_FOLLOWED_IF_NAMED,
        /* Follow a link that points below the directory but would arrive without its target. */
        LINKS_FOLLOWED_IF_STRANDED
    } links;
    int64_t stamp_s;           /* unless 0, entries that still have their walk_stamp are skipped */
    uint64_t too_large_bytes;  /* unless 0, files of this size or more are skipped */
    bool skips_unreadable;     /* skip what cannot be read, instead of failing */
    const struct stat *secret; /* a folder that is left out even if it is named, or NULL */
    /* Unless it is NULL, this decides what else is withheld. It returns false on failure. */
    bool (*screen)(void *context, const struct walk_entry *entry, struct withholding *withholding,
                   struct error *error);
    void *screen_context;
    bool (*visit)(void *context, const struct walk_entry *entry, struct error *error);
    void (*skip)(void *context, const char *path, const char *why); /* may be NULL */
    void *context;
};

bool walk_run(const struct walk *walk, const char *directory, struct error *error);
/* Opens the entry for reading, with these extra flags. Returns -1 and sets errno on failure. */
int walk_open(const struct walk_entry *entry, int flags);
/*
 * Returns the mtime to give an unpacked file. It depends on the path, so a file that still has it
 * later has been neither changed nor moved.
 */
struct timespec walk_stamp(int64_t stamp_s, const char *path);
bool walk_is_untouched(int64_t stamp_s, const struct walk_entry *entry);
/* Reports errno for this path: as a skip if the walk allows that, and otherwise as a failure. */
bool walk_cannot_read(const struct walk *walk, const char *path, struct error *error);

/* Paths below a job's directory, and the patterns that select among them. Nothing here does I/O. */
#pragma once

#include "base/error.h"
#include "proto/model/codec.h"

/* A fetch gives this prefix to the files that it has not finished writing. */
#define FETCH_WORK_PREFIX ".gpool-fetch-"
/* A fetch moves the files that it replaces into this folder. */
#define REPLACED_FOLDER ".gpool-replaced"

/* Returns whether the path is relative and has no empty, "." or ".." component. */
bool path_stays_inside(const char *path);
/*
 * Returns whether a symbolic link at `path` points inside the same top directory. ".." is allowed
 * only at the start of the target, since after another link it could lead anywhere.
 */
bool link_stays_inside(const char *path, const char *target);
/* Returns a typed path relative to `directory`: "." for that itself, or NULL if it lies outside. */
char *path_below(struct arena *arena, const char *directory, const char *typed);

/* Returns a job's output file as a path below its directory, or NULL if it is not below it. */
char *path_of_output(struct arena *arena, const char *output);

/*
 * A pattern that matches a folder selects everything below it. Each component matches literally or
 * as a shell wildcard, and a component of just two stars matches any number of folders.
 */
struct patterns {
    const blob *all;
    size_t count;
    bool sees_hidden; /* a wildcard matches a leading dot too */
};

/* How a path relates to a pattern, from the weakest match to the strongest. */
enum choice {
    CHOICE_NONE,
    CHOICE_SEARCHED,   /* a folder that two stars must search */
    CHOICE_ON_THE_WAY, /* a folder that the pattern's leading components match */
    CHOICE_INSIDE,     /* below a folder that the pattern matches */
    CHOICE_NAMED       /* the pattern matches this very path */
};

/*
 * Returns the strongest match. Unless `found` is NULL, sets found[i] if pattern i selects the path.
 */
enum choice patterns_match(struct patterns patterns, const char *path, bool *found);
/* Returns whether a pattern matches this very path, or leads through it to something below. */
bool patterns_name(struct patterns patterns, const char *path);
/* Like patterns_name, but wildcards do not count. */
bool patterns_spell_out(struct patterns patterns, const char *path);
/*
 * Returns whether a pattern selects this path, and names each component that is skipped by default.
 */
bool patterns_take(struct patterns patterns, const char *path);
/* Returns whether a file of this name, such as .git, is skipped unless a pattern names it. */
bool name_is_skipped_by_default(const char *name);

/* Paths below a job's directory, and the patterns that choose among them. No I/O. */
#pragma once

#include "base/error.h"
#include "proto/model/codec.h"

/* The names of what a fetch has not finished writing begin with this. */
#define FETCH_WORK_PREFIX ".gpool-fetch-"
/* Where a fetch moves the files whose names it takes. */
#define REPLACED_FOLDER ".gpool-replaced"

/* Relative, with no empty, "." or ".." part. */
bool path_stays_inside(const char *path);
/*
 * Whether a link at `path` points below the same directory. ".." may only lead the target, since
 * after another link it could go anywhere.
 */
bool link_stays_inside(const char *path, const char *target);
/* What someone typed, relative to `directory`: "." for that itself. NULL if it lies outside. */
char *path_below(struct arena *arena, const char *directory, const char *typed);

/* A job's output file as a path below its directory; NULL if it has none, or that lies elsewhere.
 */
char *path_of_output(struct arena *arena, const char *output);

/*
 * A pattern takes all that is below it. Its parts match as they are, or as a shell's wildcards;
 * two stars alone stand for any number of folders.
 */
struct patterns {
    const blob *all;
    size_t count;
    bool sees_hidden; /* a wildcard matches a leading dot too */
};

enum choice {
    CHOICE_NONE,
    CHOICE_SEARCHED, /* on the way only by two stars */
    CHOICE_ON_THE_WAY,
    CHOICE_INSIDE,
    CHOICE_NAMED
};

/* Sets found[i] for each pattern that takes the path, unless `found` is NULL. */
enum choice patterns_match(struct patterns patterns, const char *path, bool *found);
/* Whether a pattern names this path, or one of the folders on its way. */
bool patterns_name(struct patterns patterns, const char *path);
/* The same without wildcards. */
bool patterns_spell_out(struct patterns patterns, const char *path);
/* Whether a pattern takes this path, and names each part of it that would otherwise stay behind. */
bool patterns_take(struct patterns patterns, const char *path);
/* Whether a file of this name stays behind unless it is named. */
bool name_stays_behind(const char *name);

/* The files of --send: what they are, what stays behind, and their way to the broker. */
#pragma once

#include <sys/stat.h>

#include "proto/files/paths.h"
#include "tools/client/client.h"

enum {
    SNAPSHOT_MOST_NAMED = 5
};

struct heavy_path {
    char *path;
    uint64_t bytes;
};

struct snapshot_plan {
    struct arena *arena;
    const char *directory;
    struct patterns chosen, excluded;
    struct stat home; /* GPOOL_HOME */
    uint64_t files, bytes;
    bool names_all;
    struct skips {
        uint64_t count;
        const char *names;
    } surprising, expected;
    struct heavy_path folders[SNAPSHOT_MOST_NAMED],
        largest[SNAPSHOT_MOST_NAMED]; /* largest first */
    struct heavy_path folder;         /* the one that is being added up */
};

/* Takes the values of --send and --skip, looks at the files, and says what it found. */
bool snapshot_plan(struct snapshot_plan *plan, struct arena *arena, const char *directory,
                   const char *send, const char *exclude, bool names_all, struct error *error);
/* NULL on failure. */
Parcel *snapshot_send(const struct snapshot_plan *plan, const struct member *member,
                      struct error *error);

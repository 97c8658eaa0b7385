/* The files of --send: what they are, what stays behind, and their way to the broker. */
#pragma once

#include <sys/stat.h>

#include "tools/client/client.h"
#include "tools/files/git_ignores.h"

enum {
    SNAPSHOT_MOST_NAMED = 5
};

struct heavy_path {
    char *path;
    uint64_t bytes;
};

struct sent_path {
    const char *path;
    bool is_folder;
};

/* Each kind is reported on a line of its own, so that none crowds out another. */
enum skip_kind {
    SKIP_SECRET,
    SKIP_IGNORED,
    SKIP_SURPRISING,
    SKIP_EXPECTED,
    SKIP_KINDS
};

struct snapshot_plan {
    struct arena *arena;
    const char *directory;
    struct patterns chosen, excluded;
    struct stat home; /* GPOOL_HOME */
    struct git_ignores ignores;
    VEC(struct sent_path) sent;
    uint64_t files, bytes;
    bool is_dry_run, has_git_failed;
    struct skips {
        uint64_t named, unnamed;
        const char *names;
    } skips[SKIP_KINDS];
    struct heavy_path folders[SNAPSHOT_MOST_NAMED],
        largest[SNAPSHOT_MOST_NAMED]; /* largest first */
    struct heavy_path folder;         /* the one that is being added up */
};

/* Takes the values of --send and --skip, looks at the files, and says which it skips. */
bool snapshot_plan(struct snapshot_plan *plan, struct arena *arena, const char *directory,
                   const char *send, const char *exclude, bool is_dry_run, struct error *error);
/* NULL on failure. */
FileManifest *snapshot_send(struct snapshot_plan *plan, const struct member *member,
                            struct error *error);
/* Call it whether or not snapshot_plan succeeded. */
void snapshot_free(struct snapshot_plan *plan);

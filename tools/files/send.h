/*
 * A job's files on the user's machine. This header chooses the files of --send and uploads them to
 * the broker; fetch.h downloads a job's outputs, and merge.h moves them into place.
 *
 * This folder may use tools/print and tools/client, and base and proto.
 */
#pragma once

#include <sys/stat.h>

#include "tools/client/client.h"
#include "tools/files/git_ignores.h"

enum {
    SEND_MOST_NAMED = 5
};

struct sized_path {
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

struct send_plan {
    struct arena *arena;
    const char *directory;
    struct patterns chosen, excluded;
    struct stat home; /* GPOOL_HOME, which is never sent */
    struct git_ignores ignores;
    VEC(struct sent_path) sent;
    uint64_t files, bytes;
    bool is_dry_run, has_git_failed;
    struct skips {
        uint64_t named, unnamed;
        const char *names;
    } skips[SKIP_KINDS];
    /* The largest top-level folders and files, largest first, to name if the quota is exceeded. */
    struct sized_path folders[SEND_MOST_NAMED], largest[SEND_MOST_NAMED];
    struct sized_path folder; /* the top-level folder that is being added up */
};

/*
 * Walks the files that the values of --send and --skip choose, and says on standard error which of
 * them it skips.
 */
bool send_plan_make(struct send_plan *plan, struct arena *arena, const char *directory,
                    const char *send, const char *exclude, bool is_dry_run, struct error *error);
/* Uploads the planned files, and returns their manifest. Returns NULL on failure. */
FileManifest *send_upload(struct send_plan *plan, const struct member *member, struct error *error);
/* Call it whether or not send_plan_make succeeded. */
void send_plan_free(struct send_plan *plan);

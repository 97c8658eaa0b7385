/* A submission before it is signed: its specs, and the script and environment that they share. */
#pragma once

#include "tools/client/client.h"
#include "tools/jobspec/spec.h"

struct draft {
    struct arena arena;
    JobContext context;
    VEC(blob) specs;             /* packed */
    const char *script;          /* as its user wrote it, or NULL */
    bool is_trial;               /* the broker is only asked whether it would take it */
    const struct client *client; /* NULL if it is only to be printed */
    size_t portable_count;       /* of its specs */
    bool noted[JOB_OPTION_COUNT];
};

/* Captures this process's environment, directory and umask. Free the draft either way. */
bool draft_start(struct draft *draft, const struct client *client, struct error *error);
void draft_free(struct draft *draft);
/* Completes the spec with its sites and its command's interpreter, and adds it. */
void draft_add(struct draft *draft, JobSpec *spec);
void draft_set_script(struct draft *draft, const char *text);
bool draft_read_script(struct draft *draft, const char *path, struct error *error);
/* `defaults` are the options that a line does not give itself. */
bool draft_read_batch(struct draft *draft, const char *path, const char *const *defaults,
                      struct error *error);
/* Its jobs then run in a copy of these files. */
void draft_set_manifest(struct draft *draft, FileManifest *manifest);

/* NULL on failure. */
const Submitted *draft_submit(struct draft *draft, struct client *client, struct error *error);

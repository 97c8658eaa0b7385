/*
 * Turns what a user wrote (options, #SBATCH lines, a script, a batch file) into a signed
 * submission. flags.h lists the options, and spec.h makes one JobSpec of their values.
 *
 * A draft is a submission before it is signed: its specs, and the script and environment that they
 * share.
 *
 * This folder may use tools/print, client and files, and base and proto.
 */
#pragma once

#include "tools/client/client.h"
#include "tools/jobspec/sites.h"
#include "tools/jobspec/spec.h"

struct draft {
    struct arena arena;
    JobContext context;
    VEC(blob) specs;             /* a packed JobSpec for each job or array */
    const char *script;          /* the script as the user wrote it, or NULL */
    bool is_trial;               /* only ask whether the broker would accept it */
    const struct client *client; /* NULL if the draft is only to be printed */
    size_t portable_count;       /* how many specs may run at another site */
    struct job_sites sites;
    bool noted[JOB_OPTION_COUNT];
};

/* Captures this process's environment, directory and umask. Free the draft either way. */
bool draft_start(struct draft *draft, const struct client *client, struct error *error);
void draft_free(struct draft *draft);
/* Completes the spec with its sites and its command's interpreter, and adds it. */
void draft_add(struct draft *draft, JobSpec *spec);
void draft_set_script(struct draft *draft, const char *text);
bool draft_read_script(struct draft *draft, const char *path, struct error *error);
/*
 * Adds a job for each line of the file. `defaults` are the options for lines that do not give them.
 */
bool draft_read_batch(struct draft *draft, const char *path, const char *const *defaults,
                      struct error *error);
/* Makes the draft's jobs run in a copy of the files in the manifest. */
void draft_set_manifest(struct draft *draft, FileManifest *manifest);

/* Seals, signs and sends the draft, and prints the broker's notes and warning. Returns NULL on
 * failure. */
const Submitted *draft_submit(struct draft *draft, struct client *client, struct error *error);

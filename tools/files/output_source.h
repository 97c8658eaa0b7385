/*
 * Establishes which job and which attempt a fetch is about, and checks what the broker sends
 * against that. For a sealed job, nothing here rests on the broker's word.
 */
#pragma once

#include "tools/client/endings.h"
#include "tools/files/fetch.h"

struct output_source {
    struct arena *arena;
    const FilesGrant *grant;
    /* Its `spec` is NULL for a job that gpool 0.1.0 learned of from a node, after a restore. */
    struct signed_job job;
    struct checked_ending ending; /* of the attempt that the outputs are from */
};

/* Borrows the grant, which must be whole. */
bool output_source_open(struct output_source *source, struct arena *arena,
                        const struct fetch_session *session, const FilesGrant *grant,
                        const JobRef *ref, struct error *error);
/* Returns "12", or "12_3" for a task of an array. */
const char *output_source_label(const struct output_source *source, struct arena *arena);
/*
 * Returns the paths that the outputs may contain, starting with those of the job's --fetch. Neither
 * the node nor the broker may choose which of the user's files are replaced.
 */
struct patterns output_source_allowed(const struct output_source *source, struct arena *arena);
/* Says so if these may not be the outputs of the job's last attempt. */
void output_source_mention_attempt(const struct output_source *source);
/*
 * For a job without outputs at the broker. Returns the directory in which it wrote its files, or
 * NULL unless it ran there to its end.
 */
const char *output_source_directory(const struct output_source *source, struct arena *arena,
                                    struct error *error);
/*
 * Takes a manifest from the broker, and returns the one that the attempt's node signed, or else
 * NULL. `paths_hash` is that of the PathsRequest, or empty for the job's own outputs. A manifest
 * without an index only says why there are no files, and needs no signature.
 */
const FileManifest *output_source_check(const struct output_source *source,
                                        const FileManifest *manifest, blob paths_hash,
                                        struct error *error);

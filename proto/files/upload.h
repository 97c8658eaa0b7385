/*
 * Cuts an archive into chunks as it is written, and sends those that the broker's file store lacks.
 */
#pragma once

#include "proto/files/archive.h"
#include "proto/files/transfer.h"

struct upload;

/*
 * Borrows the secret with which the chunks are sealed. That is NULL only for the outputs of a job
 * that its user did not seal.
 */
struct upload *upload_start(struct transfer *transfer, const uint8_t *secret);
struct archive_sink upload_sink(struct upload *upload);
/* Sets the manifest's index, keys, size and samples. Returns once the broker has every chunk. */
bool upload_finish(struct upload *upload, struct arena *arena, FileManifest *manifest,
                   struct error *error);
/*
 * Has the broker write the chunks of the manifest's index to its disk, and keep them. The broker
 * can read all of this manifest, so it must not have keys.
 */
bool upload_commit(struct transfer *transfer, const FileManifest *manifest, struct error *error);
void upload_free(struct upload *upload);

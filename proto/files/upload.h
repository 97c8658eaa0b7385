/*
 * Cuts an archive into chunks as it is written, and sends those that the broker's file store lacks.
 */
#pragma once

#include "proto/files/archive.h"
#include "proto/files/transfer.h"

struct upload;

/* `salt` is mixed into the manifest's samples, so that different users' samples do not match. */
struct upload *upload_start(struct transfer *transfer, blob salt);
struct archive_sink upload_sink(struct upload *upload);
/* Sets the manifest's index, size and samples. Returns once the broker has every chunk on disk. */
bool upload_finish(struct upload *upload, struct arena *arena, FileManifest *manifest,
                   struct error *error);
void upload_free(struct upload *upload);

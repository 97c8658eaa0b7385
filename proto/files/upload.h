/* Cuts an archive into chunks as it is written, and sends those that the depot lacks. */
#pragma once

#include "proto/files/archive.h"
#include "proto/files/transfer.h"

struct upload;

/* `salt` makes the parcel's samples its user's own. */
struct upload *upload_start(struct transfer *transfer, blob salt);
struct archive_sink upload_sink(struct upload *upload);
/* Fills in the parcel's index, size and samples, and returns once the depot has all of it on disk.
 */
bool upload_finish(struct upload *upload, struct arena *arena, FileManifest *manifest,
                   struct error *error);
void upload_free(struct upload *upload);

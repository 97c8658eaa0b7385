/*
 * Downloads a manifest's chunks into a chunk store, and reads the archive back from there. A
 * chunk is unsealed once, when it arrives, and is verified each time that it is read.
 */
#pragma once

#include "proto/files/archive.h"
#include "proto/files/chunk_store.h"
#include "proto/files/transfer.h"

struct download;

struct download_place {
    const struct chunk_store *chunk_store;
    const char *spares_disk; /* if set, a path on a disk whose reserve must stay free */
    bool consumes;           /* delete each chunk once it has been read */
};

/* Borrows the transfer, the chunk store and the manifest. */
struct download *download_start(struct transfer *transfer, struct download_place place,
                                const FileManifest *manifest);
/*
 * Downloads the chunks that the chunk store lacks. If `sink` is not NULL, it receives the start of
 * the archive meanwhile, and download_next continues from where that stopped.
 */
bool download_fill(struct download *download, const struct archive_sink *sink, struct error *error);
/*
 * Gives the archive's next bytes, which are valid until the next call. They are empty at its end.
 */
bool download_next(struct download *download, blob *bytes, struct error *error);
struct archive_source download_source(struct download *download);
void download_free(struct download *download);

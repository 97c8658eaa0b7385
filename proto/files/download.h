/* Brings a parcel's chunks to a shelf, and reads its archive from there. Each is checked as it is
 * read. */
#pragma once

#include "proto/files/archive.h"
#include "proto/files/chunk_store.h"
#include "proto/files/transfer.h"

struct download;

struct download_place {
    const struct chunk_store *chunk_store;
    const char *spares_disk; /* the shelf's path, if a daemon's store is beside it */
    bool consumes;           /* a chunk goes once it is read */
};

/* Borrows all of them. */
struct download *download_start(struct transfer *transfer, struct download_place place,
                                const FileManifest *manifest);
/*
 * Gets what the shelf lacks. A sink, unless it is NULL, takes the archive's first bytes meanwhile,
 * and download_next goes on after those.
 */
bool download_fill(struct download *download, const struct archive_sink *sink, struct error *error);
/* The archive's next bytes, good until the next call; none at its end. */
bool download_next(struct download *download, blob *bytes, struct error *error);
struct archive_source download_source(struct download *download);
void download_free(struct download *download);

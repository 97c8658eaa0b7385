/*
 * An archive holds a tree of files as one stream of bytes.
 *
 * This is the main header of proto/files, which moves a job's files between machines. walk.h
 * selects the files and this module packs them. chunks.h cuts the archive into chunks that are
 * named by their hashes, and sealed_chunks.h encrypts them. upload.h and download.h move the
 * missing ones over transfer.h, and chunk_store.h caches them on disk. sealed_outputs.h signs what
 * a job has left. This folder may use base, its subfolders, proto/model, proto/auth and proto/net.
 *
 * Each entry of an archive is
 *
 *     kind(1: d, f or l) | mode(2) | the path's size(2) | the content's size(8) | path | content
 *
 * for a directory, a file or a symbolic link, and an entry of kind e ends it. An archive holds no
 * times or owners, so the same files always give the same bytes.
 */
#pragma once

#include "proto/files/walk.h"

/* Where an archive is written to, or read from. Each call must move all of its bytes, or fail. */
struct archive_sink {
    bool (*write)(void *context, const void *data, size_t size, struct error *error);
    void *context;
};

struct archive_source {
    bool (*read)(void *context, void *data, size_t size, struct error *error);
    void *context;
};

/* These adapt a file or a pipe. */
struct archive_sink archive_file_sink(FILE *file);
struct archive_source archive_file_source(FILE *file);

/*
 * Packs what `walk` selects, ignoring its `visit`. Sets `*files` to the count of files and links.
 */
bool archive_pack(struct walk walk, const char *directory, struct archive_sink sink,
                  uint64_t *files, struct error *error);

struct unpacking {
    int folder_fd;
    const struct patterns *allowed; /* the paths that the archive may hold, or NULL for any */
    int64_t stamp_s;                /* unless 0, each new entry's mtime is set by walk_stamp */
    uint64_t files, bytes;          /* counted while unpacking */
};

/*
 * Unpacks an archive that may be hostile: it writes only below the folder, and never through a
 * symbolic link. Each existing file is replaced atomically.
 */
bool archive_unpack(struct unpacking *unpacking, struct archive_source source, struct error *error);

enum {
    ARCHIVE_HEADER_BYTES = 13,
    ARCHIVE_PIECE_BYTES = 128 * 1024
};

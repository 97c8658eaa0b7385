/*
 * Files as one stream. Each entry is
 *
 *     kind(1: d, f or l) | mode(2) | the path's size(2) | the content's size(8) | path | content
 *
 * and one of kind e ends it. It holds no times or owners, so the same files give the same bytes.
 */
#pragma once

#include "proto/files/walk.h"

/* Each moves all of the bytes, or fails. */
struct archive_sink {
    bool (*write)(void *context, const void *data, size_t size, struct error *error);
    void *context;
};

struct archive_source {
    bool (*read)(void *context, void *data, size_t size, struct error *error);
    void *context;
};

/* For an archive in a file or a pipe. */
struct archive_sink archive_file_sink(FILE *file);
struct archive_source archive_file_source(FILE *file);

/* `walk` says what to take; its visitor is not used. Counts the files and links. */
bool archive_pack(struct walk walk, const char *directory, struct archive_sink sink,
                  uint64_t *files, struct error *error);

struct unpacking {
    int folder_fd;
    const struct patterns *allowed; /* NULL for any path */
    int64_t stamp_s;                /* if set, each new entry gets its walk_stamp */
    uint64_t files, bytes;
};

/*
 * Trusts nothing in the stream: it writes only below the folder, and through no link. Files that
 * are there are replaced, each in one step.
 */
bool archive_unpack(struct unpacking *unpacking, struct archive_source source, struct error *error);

enum {
    ARCHIVE_HEADER_BYTES = 13,
    ARCHIVE_PIECE_BYTES = 128 * 1024
};

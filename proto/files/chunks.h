/*
 * Content-defined chunking. An archive is cut at points that depend only on the bytes nearby, so a
 * change to one file leaves the other chunks as they were. Each chunk is named by the hash of its
 * bytes, and is packed as one zstd frame. sealed_chunks.h hides both from the broker.
 */
#pragma once

#include "proto/auth/keys.h"
#include "proto/job.pb-c.h"

enum {
    CHUNK_LEAST_BYTES = 16 * 1024,
    CHUNK_USUAL_BYTES = 47 * 1024,
    CHUNK_MOST_BYTES = 128 * 1024,
    CHUNK_MOST_PACKED_BYTES = CHUNK_MOST_BYTES + 1024,
    INDEX_CHUNK_HASHES = 2048
};

struct chunker {
    uint64_t gears[256]; /* the gear hash's table: a random number for each byte value */
    uint64_t rolling;
    size_t len; /* of the current chunk so far */
};

/*
 * The secret decides where the cuts are, so that the chunks' sizes do not give a known file away.
 * It is NULL for chunks that are not sealed.
 */
void chunker_init(struct chunker *chunker, const uint8_t *secret);
/*
 * Returns how many of these bytes belong to the current chunk. `*is_whole` says if it ends there.
 */
size_t chunker_take(struct chunker *chunker, const uint8_t *data, size_t size, bool *is_whole);

struct hash chunk_hash(blob raw);
/* Compresses a chunk. `out` must have room for CHUNK_MOST_PACKED_BYTES. */
blob chunk_pack(blob raw, uint8_t *out);
/*
 * Decompresses a chunk into CHUNK_MOST_BYTES at `out`. The result is empty unless it has that hash.
 */
blob chunk_unpack(blob packed, const struct hash *hash, uint8_t *out);
/* Frees this thread's zstd contexts. They are made again when they are needed. */
void chunks_free_compressor(void);

struct hash manifest_id(const FileManifest *manifest);

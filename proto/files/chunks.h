/*
 * An archive is cut where its content says, so that a change moves no later cut. Each chunk is
 * named by the hash of its bytes, and travels and rests as one zstd frame.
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
    uint64_t rolling;
    size_t len; /* of the chunk so far */
};

/* How many of these bytes belong to the chunk so far. `*is_whole` says whether it ends there. */
size_t chunker_take(struct chunker *chunker, const uint8_t *data, size_t size, bool *is_whole);

struct hash chunk_hash(blob raw);
/* `out` has room for CHUNK_MOST_PACKED_BYTES. */
blob chunk_pack(blob raw, uint8_t *out);
/* `out` has room for CHUNK_MOST_BYTES. Empty unless the bytes have that hash. */
blob chunk_unpack(blob packed, const struct hash *hash, uint8_t *out);
/* Frees this thread's compressor. */
void chunks_free_compressor(void);

struct hash manifest_id(const FileManifest *manifest);

#include "proto/files/chunks.h"

#include <string.h>
#include <zstd.h>

#include "base/log.h"

/*
 * A cut comes every 2^CUT_BITS bytes on average after CHUNK_LEAST_BYTES, giving CHUNK_USUAL_BYTES.
 */
enum {
    CUT_BITS = 15,
    WINDOW_BYTES = 64,
    COMPRESSION_LEVEL = 1
};

/* Manifest ids are stored, so this string keeps an older word for a file manifest. */
#define PURPOSE_MANIFEST "gpool parcel"
#define PURPOSE_GEAR "gpool gear"

static _Thread_local ZSTD_CCtx *compressor;
static _Thread_local ZSTD_DCtx *decompressor;

/* The table must not change, or the cuts would move and every cache would miss. */
void chunker_init(struct chunker *chunker, const uint8_t *secret)
{
    *chunker = (struct chunker){0};
    for (size_t i = 0; i < ARRAY_LEN(chunker->gears); i++) {
        uint8_t byte = (uint8_t)i;
        struct hash hash = secret ? keyed_hash(secret, PURPOSE_GEAR, &byte, 1)
                                  : hash_of(PURPOSE_GEAR, blob_of(&byte, 1));

        chunker->gears[i] = get_big_endian(hash.bytes, sizeof(uint64_t));
    }
}

size_t chunker_take(struct chunker *chunker, const uint8_t *data, size_t size, bool *is_whole)
{
    const uint64_t *gear = chunker->gears;
    size_t end = MIN(size, CHUNK_MOST_BYTES - chunker->len),
           lacking = CHUNK_LEAST_BYTES - MIN(chunker->len, CHUNK_LEAST_BYTES);
    /* Skip the bytes that will have left the rolling hash before a cut is allowed. */
    size_t at = MIN(lacking - MIN(lacking, WINDOW_BYTES), end);
    uint64_t rolling = chunker->rolling;
    bool cuts = false;

    while (at < end && !cuts) {
        rolling = (rolling << 1) + gear[data[at++]];
        cuts = !(rolling >> (64 - CUT_BITS)) && at >= lacking;
    }
    *is_whole = cuts || chunker->len + at == CHUNK_MOST_BYTES;
    chunker->rolling = *is_whole ? 0 : rolling;
    chunker->len = *is_whole ? 0 : chunker->len + at;
    return at;
}

struct hash chunk_hash(blob raw)
{
    return hash_of("gpool chunk", raw);
}

blob chunk_pack(blob raw, uint8_t *out)
{
    compressor = compressor ? compressor : ZSTD_createCCtx();

    size_t size = compressor ? ZSTD_compressCCtx(compressor, out, CHUNK_MOST_PACKED_BYTES, raw.data,
                                                 raw.len, COMPRESSION_LEVEL)
                             : SIZE_MAX;

    if (ZSTD_isError(size))
        die("cannot compress: %s", ZSTD_getErrorName(size));
    return blob_of(out, size);
}

blob chunk_unpack(blob packed, const struct hash *hash, uint8_t *out)
{
    if (!decompressor && !(decompressor = ZSTD_createDCtx()))
        die("out of memory");

    size_t size = ZSTD_decompressDCtx(decompressor, out, CHUNK_MOST_BYTES, packed.data, packed.len);

    if (ZSTD_isError(size) ||
        memcmp(chunk_hash(blob_of(out, size)).bytes, hash->bytes, HASH_BYTES) != 0)
        return (blob){0};
    return blob_of(out, size);
}

void chunks_free_compressor(void)
{
    ZSTD_freeCCtx(compressor);
    ZSTD_freeDCtx(decompressor);
    compressor = NULL;
    decompressor = NULL;
}

struct hash manifest_id(const FileManifest *manifest)
{
    return hash_of(PURPOSE_MANIFEST, manifest->index);
}

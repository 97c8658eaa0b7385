#include "broker/filestore/bucket.h"

#include <fcntl.h>

#include "base/clock.h"
#include "base/os/files.h"
#include "base/text.h"

struct bucket *bucket_of(struct buckets *buckets, const struct bucket_id *id)
{
    struct bucket *bucket;

    HASH_FIND_STR(buckets->buckets, id->name, bucket);
    if (!bucket) {
        bucket = xcalloc(1, sizeof(*bucket));
        bucket->id = *id;
        bucket->path = xasprintf("%s/%s", buckets->folder.text, id->name);
        bucket->chunk_store.fd = -1;
        HASH_ADD_STR(buckets->buckets, id.name, bucket);
    }
    return bucket;
}

void bucket_free(struct bucket *bucket)
{
    VEC_FREE(bucket->holds);
    free(bucket->path);
    free(bucket);
}

void buckets_free(struct buckets *buckets)
{
    struct bucket *each = buckets->buckets;

    HASH_CLEAR(hh, buckets->buckets);
    while (each) {
        struct bucket *next = each->hh.next;

        bucket_free(each);
        each = next;
    }
    chunks_free_compressor();
}

bool bucket_is_of_job(const struct bucket *bucket)
{
    return text_starts_with(bucket->id.name, BUCKET_OF_JOB);
}

struct hold *bucket_hold(struct bucket *bucket, const struct hash *manifest)
{
    VEC_EACH (hold, bucket->holds)
        if (memcmp(&hold->manifest, manifest, HASH_BYTES) == 0)
            return hold;
    VEC_PUSH(bucket->holds, (struct hold){*manifest});
    return &bucket->holds.items[bucket->holds.len - 1];
}

struct path bucket_manifest_path(const struct bucket *bucket, const struct hash *manifest)
{
    return bucket_is_of_job(bucket)
               ? path_format("%s/" OUTPUTS_MANIFEST, bucket->path)
               : path_format("%s/" MANIFESTS_FOLDER "/%s", bucket->path,
                             chunk_store_name(&bucket->chunk_store, manifest).text);
}

bool bucket_each_chunk(const struct bucket *bucket, const FileManifest *manifest,
                       bool (*visit)(void *context, const struct hash *hash), void *context)
{
    const struct hash *index = (const struct hash *)manifest->index.data;
    uint8_t *room = xcalloc(1, CHUNK_MOST_BYTES);
    bool is_whole = true;

    for (size_t i = 0; is_whole && i < manifest->index.len / HASH_BYTES; i++) {
        blob hashes = chunk_store_read(&bucket->chunk_store, &index[i], room);

        is_whole = hashes.len && hashes.len <= (size_t)INDEX_CHUNK_HASHES * HASH_BYTES &&
                   visit(context, &index[i]);
        for (size_t at = 0; is_whole && at + HASH_BYTES <= hashes.len; at += HASH_BYTES)
            is_whole = visit(context, (const struct hash *)(hashes.data + at));
    }
    free(room);
    return is_whole;
}

/*
 * The chunks to keep, each by the first 8 bytes of its hash. A collision only keeps a chunk longer.
 */
struct marks {
    VEC(uint64_t) chunks;
};

static bool mark(void *context, const struct hash *hash)
{
    VEC_PUSH(((struct marks *)context)->chunks, get_big_endian(hash->bytes, sizeof(uint64_t)));
    return true;
}

static bool is_marked(void *context, const char *name)
{
    const struct marks *marks = context;
    char digits[2 * sizeof(uint64_t) + 1];

    snprintf(digits, sizeof(digits), "%s", name);
    return marks->chunks.len &&
           bsearch(&(uint64_t){strtoull(digits, NULL, 16)}, marks->chunks.items, marks->chunks.len,
                   sizeof(uint64_t), compare_u64);
}

static void mark_manifest(const struct bucket *bucket, const struct hash *id, struct marks *marks)
{
    struct buffer bytes = {0};
    struct arena arena = {0};
    struct error error;
    const FileManifest *manifest =
        file_read(bucket_manifest_path(bucket, id).text, BULK_MOST_BYTES, &bytes, &error)
            ? codec_unpack(&arena, &file_manifest__descriptor, blob_of(bytes.data, bytes.len))
            : NULL;

    mark(marks, id);
    if (manifest)
        bucket_each_chunk(bucket, manifest, mark, marks);
    buffer_free(&bytes);
    arena_free(&arena);
}

void bucket_sweep(struct bucket *bucket, struct chunk_eviction sweep)
{
    struct chunk_store manifests = {
        openat(bucket->chunk_store.fd, MANIFESTS_FOLDER, O_RDONLY | O_DIRECTORY | O_CLOEXEC)};
    struct marks marks = {0};

    for (size_t i = bucket->holds.len; i-- > 0;) {
        if (bucket->holds.items[i].submissions > 0 ||
            bucket->holds.items[i].until_us > clock_steady_us())
            mark_manifest(bucket, &bucket->holds.items[i].manifest, &marks);
        else
            VEC_DROP(bucket->holds, i);
    }
    if (marks.chunks.len)
        qsort(marks.chunks.items, marks.chunks.len, sizeof(uint64_t), compare_u64);
    sweep.is_held = is_marked;
    sweep.context = &marks;
    bucket->bytes = chunk_store_evict(&bucket->chunk_store, &sweep);
    bucket->is_counted = true;
    /*
     * Recent manifests stay even without a hold, since a restart forgets the hold that a commit
     * gives.
     */
    if (manifests.fd >= 0 && !bucket_is_of_job(bucket))
        chunk_store_evict(&manifests,
                          &(struct chunk_eviction){clock_wall_us() - COMMIT_HOLD_US, UINT64_MAX,
                                                   .is_held = is_marked, .context = &marks});
    close_once(&manifests.fd);
    VEC_FREE(marks.chunks);
}

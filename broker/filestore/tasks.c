#include "broker/filestore/tasks.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "broker/filestore/quota.h"
#include "proto/files/transfer.h"

#define MOST_BETWEEN_COLLECTIONS_US (600 * SECOND_US)
enum {
    /* Syncing the whole filesystem costs less only for more chunks than this. */
    MOST_SYNCED_SINGLY = 64,
    SYNCED_MODE = 0400
};

struct file_request {
    struct buckets *buckets;
    struct bucket *bucket;
    const struct filestore_task *task;
    blob body;
    struct buffer reply; /* what follows the reply's code */
    struct error error;
};

/*
 * Returns whether the chunk is there and whole. A chunk that was never synced and is older than
 * this broker may have been cut short by a crash, so it is read and verified.
 */
static bool chunk_is_whole(const struct file_request *request, const struct hash *hash,
                           bool *is_synced)
{
    const struct chunk_store *chunk_store = &request->bucket->chunk_store;
    struct stat info;

    if (fstatat(chunk_store->fd, chunk_store_name(chunk_store, hash).text, &info, 0) != 0)
        return false;
    *is_synced = (info.st_mode & ACCESSPERMS) == SYNCED_MODE;
    return *is_synced ||
           info.st_mtim.tv_sec * SECOND_US + info.st_mtim.tv_nsec / 1000 >
               request->buckets->opened_us ||
           chunk_store_check(chunk_store, hash);
}

static enum transfer_code answer_has(struct file_request *request)
{
    for (size_t i = 0; i < MIN(request->body.len / HASH_BYTES, TRANSFER_MOST_ASKED); i++) {
        const struct hash *hash = (const struct hash *)request->body.data + i;
        bool is_synced;

        buffer_add(&request->reply,
                   &(uint8_t){chunk_is_whole(request, hash, &is_synced) &&
                              chunk_store_touch(&request->bucket->chunk_store, hash)},
                   1);
    }
    return TRANSFER_DONE;
}

static bool take_room(struct file_request *request)
{
    return filestore_take_room(request->buckets, request->bucket,
                               MAX(request->body.len, CHUNK_STORE_LEAST_BYTES),
                               request->task->opened_us, &request->error);
}

static enum transfer_code answer_put(struct file_request *request, const struct hash *hash)
{
    if (request->body.len > CHUNK_MOST_PACKED_BYTES || !request->body.len) {
        error_set(&request->error, "a chunk must have 1 to %d bytes", CHUNK_MOST_PACKED_BYTES);
        return TRANSFER_FAILED;
    }
    if (chunk_store_touch(&request->bucket->chunk_store, hash))
        return TRANSFER_DONE;
    if (!take_room(request) ||
        !(chunk_store_put(&request->bucket->chunk_store, hash, request->body, &request->error) ||
          FAIL(&request->error, "the broker cannot keep the files: %s", request->error.text)))
        return TRANSFER_FAILED;
    return TRANSFER_DONE;
}

static enum transfer_code answer_get(struct file_request *request, const struct hash *hash)
{
    uint8_t *room = buffer_extend(&request->reply, CHUNK_MOST_PACKED_BYTES);
    blob found = chunk_store_get(&request->bucket->chunk_store, hash, room);

    buffer_truncate(&request->reply, found.len);
    return found.len ? TRANSFER_DONE : TRANSFER_MISSING;
}

struct commit_state {
    const struct file_request *request;
    uint64_t most_chunks; /* stops an index that repeats itself from taking too long */
    uint64_t unsynced;
};

static bool check_chunk(void *context, const struct hash *hash)
{
    struct commit_state *commit_state = context;
    bool is_synced = false, is_there = chunk_is_whole(commit_state->request, hash, &is_synced);

    commit_state->unsynced += !is_synced;
    return is_there && --commit_state->most_chunks;
}

static bool sync_chunk(void *context, const struct hash *hash)
{
    const struct chunk_store *chunk_store =
        &((struct commit_state *)context)->request->bucket->chunk_store;
    int fd =
        openat(chunk_store->fd, chunk_store_name(chunk_store, hash).text, O_RDONLY | O_CLOEXEC);
    struct stat info;
    bool synced = fstat(fd, &info) == 0 &&
                  ((info.st_mode & ACCESSPERMS) == SYNCED_MODE || fdatasync(fd) == 0);

    close_once(&fd);
    return synced;
}

static bool mark_synced(void *context, const struct hash *hash)
{
    const struct chunk_store *chunk_store =
        &((struct commit_state *)context)->request->bucket->chunk_store;

    return fchmodat(chunk_store->fd, chunk_store_name(chunk_store, hash).text, SYNCED_MODE, 0) == 0;
}

static bool sync_chunks(const struct bucket *bucket, const FileManifest *manifest,
                        struct commit_state *commit_state)
{
    bool synced = commit_state->unsynced > MOST_SYNCED_SINGLY
                      ? syncfs(bucket->chunk_store.fd) == 0
                      : bucket_each_chunk(bucket, manifest, sync_chunk, commit_state) &&
                            fsync(bucket->chunk_store.fd) == 0;

    return synced && bucket_each_chunk(bucket, manifest, mark_synced, commit_state);
}

/*
 * Checks that all chunks are there, syncs them, and saves the manifest. A job's outputs may be
 * committed again, with more files than the first time.
 */
static enum transfer_code commit(struct file_request *request, const FileManifest *manifest)
{
    struct bucket *bucket = request->bucket;
    struct commit_state commit_state = {
        request, 2 * (request->buckets->quota_bytes / CHUNK_LEAST_BYTES) + INDEX_CHUNK_HASHES};
    struct hash id = manifest_id(manifest);
    struct path path = bucket_manifest_path(bucket, &id);
    bool is_new = bucket_is_of_job(bucket) || utimensat(AT_FDCWD, path.text, NULL, 0) != 0;

    if (!bucket_each_chunk(bucket, manifest, check_chunk, &commit_state)) {
        error_set(&request->error, "the files are larger than the quota");
        return commit_state.most_chunks ? TRANSFER_MISSING : TRANSFER_FAILED;
    }
    if (is_new && manifest->index.len && !take_room(request))
        return TRANSFER_FAILED;
    if ((commit_state.unsynced && !sync_chunks(bucket, manifest, &commit_state)) ||
        !folders_make_above(path.text, 0700)) {
        error_set(&request->error, "the broker cannot save the files: %s", strerror(errno));
        return TRANSFER_FAILED;
    }
    if (is_new && !(file_write(path.text, request->body.data, request->body.len, &request->error) &&
                    folder_sync(bucket->path) && folder_sync(request->buckets->folder.text)))
        return TRANSFER_FAILED;
    if (!bucket_is_of_job(bucket))
        bucket_hold(bucket, &id)->until_us = clock_steady_us() + COMMIT_HOLD_US;
    else if (!manifest->index.len)
        bucket_sweep(bucket, (struct chunk_eviction){.expired_us = NEVER_US});
    return TRANSFER_DONE;
}

static enum transfer_code answer_commit(struct file_request *request)
{
    struct arena arena = {0};
    const FileManifest *manifest = codec_unpack(&arena, &file_manifest__descriptor, request->body);
    enum transfer_code code =
        (manifest || FAIL(&request->error, "the file manifest is malformed")) &&
                file_manifest_validate(manifest, &request->error)
            ? commit(request, manifest)
            : TRANSFER_FAILED;

    arena_free(&arena);
    return code;
}

/* Sends the manifest of a job's outputs. */
static enum transfer_code answer_describe(struct file_request *request)
{
    struct path path = bucket_manifest_path(request->bucket, &(struct hash){0});

    return file_read(path.text, BULK_MOST_BYTES, &request->reply, &request->error)
               ? TRANSFER_DONE
               : TRANSFER_MISSING;
}

static enum transfer_code answer(struct file_request *request, uint8_t code)
{
    const struct hash *hash = (const struct hash *)request->body.data;
    bool has_hash = code == TRANSFER_PUT || code == TRANSFER_GET || code == TRANSFER_VERIFY;

    if (code == TRANSFER_DESCRIBE)
        return answer_describe(request);
    if (!chunk_store_open(&request->bucket->chunk_store, request->bucket->path, &request->error) ||
        (has_hash && request->body.len < HASH_BYTES &&
         !FAIL(&request->error, "the request is cut short")))
        return TRANSFER_FAILED;
    if (code == TRANSFER_FETCHED) {
        filestore_note_fetched(request->bucket);
        return TRANSFER_DONE;
    }
    if (!has_hash)
        return code == TRANSFER_HAS ? answer_has(request) : answer_commit(request);
    request->body = blob_of(request->body.data + HASH_BYTES, request->body.len - HASH_BYTES);
    if (code == TRANSFER_VERIFY) {
        chunk_store_check(&request->bucket->chunk_store, hash);
        return TRANSFER_DONE;
    }
    return code == TRANSFER_PUT ? answer_put(request, hash) : answer_get(request, hash);
}

static void serve_request(struct buckets *buckets, struct filestore_task *task)
{
    struct file_request request = {buckets, bucket_of(buckets, &task->bucket), task,
                                   blob_of(task->bytes.data + 1, task->bytes.len - 1)};
    uint8_t code = answer(&request, (uint8_t)task->bytes.data[0]);

    close_once(&request.bucket->chunk_store.fd);
    buffer_free(&task->bytes);
    buffer_printf(&task->bytes, BULK_PREFIX "%c%s", code,
                  code == TRANSFER_FAILED ? request.error.text : "");
    if (code == TRANSFER_DONE)
        buffer_add(&task->bytes, request.reply.data, request.reply.len);
    buffer_free(&request.reply);
}

void buckets_serve(struct buckets *buckets, struct filestore_task *task)
{
    if (task->kind == FILESTORE_REQUEST) {
        serve_request(buckets, task);
    } else if (task->kind == FILESTORE_HOLD) {
        struct hold *hold =
            bucket_hold(bucket_of(buckets, &task->bucket), (const struct hash *)task->bytes.data);

        hold->submissions += task->holds;
        hold->until_us = task->holds > 0 ? 0 : hold->until_us;
    } else {
        buckets->quota_bytes = task->quota_bytes;
        buckets->keep_us = task->keep_us;
        buckets->collect_us = 0;
    }
}

static void collect_bucket(void *context, const char *name)
{
    struct buckets *buckets = context;
    int64_t expired_us = clock_wall_us() - buckets->keep_us;
    struct bucket_id id;
    struct error error;
    struct stat info;

    snprintf(id.name, sizeof(id.name), "%s", name);

    struct bucket *bucket = bucket_of(buckets, &id);

    if (!bucket_is_of_job(bucket)) {
        if (chunk_store_open(&bucket->chunk_store, bucket->path, &error))
            bucket_sweep(bucket, (struct chunk_eviction){expired_us, UINT64_MAX});
        close_once(&bucket->chunk_store.fd);
        return;
    }
    if (stat(bucket->path, &info) == 0 && (info.st_mtime + 1) * SECOND_US < expired_us) {
        chunk_store_remove(path_format("%s/" MANIFESTS_FOLDER, bucket->path).text);
        chunk_store_remove(bucket->path);
    }
    HASH_DEL(buckets->buckets, bucket);
    bucket_free(bucket);
}

int64_t buckets_collect(struct buckets *buckets)
{
    if (buckets->keep_us && clock_steady_us() >= buckets->collect_us) {
        folder_each(buckets->folder.text, collect_bucket, buckets);
        chunks_free_compressor();
        buckets->collect_us =
            clock_steady_us() + MIN(buckets->keep_us / 4, MOST_BETWEEN_COLLECTIONS_US);
    }
    return buckets->keep_us ? buckets->collect_us : NEVER_US;
}

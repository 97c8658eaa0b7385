/*
 * Replaces the thread of the broker's file store, and its disk. A set of files is only its manifest
 * here. The broker's own code still decides who may use which bucket, and what is held.
 */
#include "broker/filestore/filestore.h"

#include <string.h>
#include <utlist.h>

#include "base/text.h"
#include "tests/simulation/world.h"

struct stored_files {
    struct bucket_id bucket;
    const FileManifest *manifest;
    struct hash id;
    int holds;
};

/* The files outlast the broker, but its holds and unsent replies do not. */
static struct filestore {
    VEC(struct stored_files) stored;
    struct filestore_task *replies;
    int64_t replies_due_us;
} the_filestore;

void filestore_task_free(struct filestore_task *task)
{
    buffer_free(&task->bytes);
    free(task);
}

struct filestore *filestore_start(void)
{
    struct filestore_task *task, *next;

    DL_FOREACH_SAFE (the_filestore.replies, task, next)
        filestore_task_free(task);
    the_filestore.replies = NULL;
    VEC_EACH (files, the_filestore.stored)
        files->holds = 0;
    return &the_filestore;
}

void filestore_erase(void)
{
    filestore_start();
    VEC_FREE(the_filestore.stored);
}

static bool has_index(const struct stored_files *files, const void *index)
{
    return blob_equal(files->manifest->index, blob_of(index, HASH_BYTES));
}

int filestore_holds(const struct file_set *files)
{
    VEC_EACH (each, the_filestore.stored)
        if (has_index(each, &files->index))
            return each->holds;
    return 0;
}

bool filestore_has_outputs(const AttemptId *id)
{
    FileManifest wanted = outputs_manifest(id);

    VEC_EACH (each, the_filestore.stored)
        if (each->manifest->nonce == wanted.nonce)
            return true;
    return false;
}

/* An attempt's bucket has only one manifest, which a NULL `id` finds. */
static struct stored_files *find(const struct bucket_id *bucket, const void *id)
{
    VEC_EACH (each, the_filestore.stored)
        if (strcmp(each->bucket.name, bucket->name) == 0 &&
            (!id || memcmp(&each->id, id, HASH_BYTES) == 0))
            return each;
    return NULL;
}

static enum transfer_code commit(const struct bucket_id *bucket, blob body)
{
    const FileManifest *manifest = codec_unpack(&world.arena, &file_manifest__descriptor, body);
    struct stored_files fresh = {*bucket, manifest, manifest_id(manifest)};
    bool is_of_job = text_starts_with(bucket->name, BUCKET_OF_JOB);
    struct stored_files *known = find(bucket, is_of_job ? NULL : &fresh.id);

    if (known && blob_equal(known->manifest->index, manifest->index)) {
        count_event("repeated uploads");
        return TRANSFER_DONE;
    }
    /* A note needs no room. */
    if (disk_is_full() && manifest->index.len) {
        count_event("uploads onto a full disk");
        return TRANSFER_FAILED;
    }
    if (!actor_acts())
        return TRANSFER_FAILED;
    if (known)
        *known = fresh;
    else
        VEC_PUSH(the_filestore.stored, fresh);
    return TRANSFER_DONE;
}

static void answer(struct filestore_task *task)
{
    uint8_t asked = (uint8_t)task->bytes.data[0];
    blob body = blob_of(task->bytes.data + 1, task->bytes.len - 1);
    const struct stored_files *found =
        asked == TRANSFER_COMMIT ? NULL
                                 : find(&task->bucket, asked == TRANSFER_GET ? body.data : NULL);
    enum transfer_code code = asked == TRANSFER_COMMIT ? commit(&task->bucket, body)
                              : found                  ? TRANSFER_DONE
                                                       : TRANSFER_MISSING;

    buffer_truncate(&task->bytes, 0);
    buffer_printf(&task->bytes, BULK_PREFIX "%c", code);
    if (found)
        codec_append(&task->bytes, found->manifest);
}

static void hold(const struct filestore_task *task)
{
    struct stored_files *files = find(&task->bucket, task->bytes.data);

    if (!files || (files->holds += task->holds) < 0)
        violation("the broker holds or releases files that are not in %s", task->bucket.name);
    if (task->holds < 0)
        count_event("holds released");
}

bool filestore_post(struct filestore *filestore, struct filestore_task *task)
{
    if (task->kind == FILESTORE_HOLD)
        hold(task);
    if (task->kind != FILESTORE_REQUEST) {
        filestore_task_free(task);
        return true;
    }
    answer(task);
    if (!filestore->replies)
        filestore->replies_due_us = world.now_us + chance_us(200 * MILLISECOND_US);
    DL_APPEND(filestore->replies, task);
    return true;
}

struct filestore_task *filestore_take_replies(struct filestore *filestore)
{
    struct filestore_task *replies = filestore->replies;

    if (replies && world.now_us < filestore->replies_due_us) {
        actor_wake(&world.broker_actor, filestore->replies_due_us);
        return NULL;
    }
    filestore->replies = NULL;
    return replies;
}

enum outputs_state filestore_outputs_state(const struct filestore *filestore,
                                           struct bucket_id bucket)
{
    (void)filestore;
    return find(&bucket, NULL) ? OUTPUTS_WAITING : OUTPUTS_ABSENT;
}

#include "broker/filestore/quota.h"

#include <fcntl.h>

#include "base/clock.h"
#include "base/parse/units.h"
#include "base/text.h"

#define MARGIN_BYTES (4 * MIB_BYTES)

void filestore_note_fetched(const struct bucket *bucket)
{
    int fd = openat(bucket->chunk_store.fd, FETCHED_MARK, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);

    close_once(&fd);
}

/* Returns a bucket that has no folder, and only counts the outputs of all of one user's jobs. */
static struct bucket *owner_of(struct buckets *buckets, const struct bucket *job)
{
    size_t lead = strlen(BUCKET_OF_JOB);
    struct bucket_id id = job->id;

    id.name[lead + strcspn(id.name + lead, "-") + 1] = '\0';
    return bucket_of(buckets, &id);
}

struct output_count {
    struct buckets *buckets;
    struct bucket *owner;
    bool drops_fetched;
};

static void drop_outputs(const struct chunk_store *chunk_store, const char *path)
{
    FileManifest manifest = FILE_MANIFEST__INIT;
    struct buffer packed = {0};
    struct error error;

    /* This makes the client ask the node, which knows whether it still has them. */
    manifest.copy_is_kept = true;
    manifest.note = "they were fetched once, and then made room for newer ones";
    codec_append(&packed, &manifest);
    if (file_write(path_format("%s/" OUTPUTS_MANIFEST, path).text, packed.data, packed.len, &error))
        chunk_store_evict(chunk_store, &(struct chunk_eviction){.expired_us = NEVER_US});
    buffer_free(&packed);
}

static void count_bucket(void *context, const char *name)
{
    struct output_count *output_count = context;
    const char *prefix = output_count->owner->id.name;
    struct path path = path_format("%s/%s", output_count->buckets->folder.text, name);
    struct chunk_store chunk_store = {-1};
    struct error error;

    if (!text_starts_with(name, prefix) || !chunk_store_open(&chunk_store, path.text, &error))
        return;
    if (output_count->drops_fetched && unlinkat(chunk_store.fd, FETCHED_MARK, 0) == 0)
        drop_outputs(&chunk_store, path.text);
    output_count->owner->bytes +=
        chunk_store_evict(&chunk_store, &(struct chunk_eviction){.most_bytes = UINT64_MAX});
    close(chunk_store.fd);
}

static void count_outputs(struct buckets *buckets, struct bucket *owner, bool drops_fetched)
{
    owner->bytes = 0;
    owner->is_counted = true;
    folder_each(buckets->folder.text, count_bucket,
                &(struct output_count){buckets, owner, drops_fetched});
}

/*
 * Beyond the quota, a user's outputs may grow only while they leave as much disk free as they take.
 */
static bool owner_has_room(const struct buckets *buckets, const struct bucket *owner, uint64_t most,
                           uint64_t bytes)
{
    return chunk_store_has_room(buckets->folder.text,
                                MARGIN_BYTES + (owner->bytes + bytes <= most ? 0 : owner->bytes));
}

static bool take_owners_room(struct buckets *buckets, struct bucket *owner, uint64_t most,
                             uint64_t bytes)
{
    /* Before giving up, count again, since some outputs may have expired. */
    if (!owner->is_counted || !owner_has_room(buckets, owner, most, bytes))
        count_outputs(buckets, owner, false);
    if (!owner_has_room(buckets, owner, most, bytes))
        count_outputs(buckets, owner, true);
    if (!owner_has_room(buckets, owner, most, bytes))
        return false;
    owner->bytes += bytes;
    return true;
}

bool filestore_take_room(struct buckets *buckets, struct bucket *bucket, uint64_t bytes,
                         int64_t opened_us, struct error *error)
{
    uint64_t quota = buckets->quota_bytes;
    /* The margin is for the archive's headers and index, so that files of just the quota fit. */
    uint64_t most = quota + quota / 32 + CHUNK_MOST_BYTES;
    bool is_of_job = bucket_is_of_job(bucket);

    if (!bucket->is_counted)
        bucket_sweep(bucket, (struct chunk_eviction){.most_bytes = UINT64_MAX});
    if (bucket->bytes + bytes > most && !is_of_job)
        bucket_sweep(bucket, (struct chunk_eviction){.most_bytes = quota - quota / 8,
                                                     .protected_us = opened_us});
    if (bucket->bytes + bytes > most)
        return FAIL(error,
                    is_of_job ? "they are larger than the quota of %s"
                              : "with the files of your unfinished jobs, these are over your quota "
                                "of %s; send less, or wait for those jobs to end",
                    format_bytes(quota).text);

    bool fits = is_of_job ? take_owners_room(buckets, owner_of(buckets, bucket), most, bytes)
                          : chunk_store_has_room(bucket->path, MARGIN_BYTES);

    bucket->bytes += fits ? bytes : 0;
    return fits ||
           FAIL(error, chunk_store_has_room(bucket->path, MARGIN_BYTES)
                           ? "the broker has no room for more of your outputs; fetch "
                             "those of your other jobs"
                           : "the broker's disk has no room for more files; tell an operator");
}

/*
 * The file store's folder has a bucket for each user's sent files, and one for each attempt's
 * outputs. A bucket is a folder of chunks, in which those that are known to be synced are
 * read-only. Committing an upload syncs its chunks, and writes its manifest to MANIFESTS_FOLDER in
 * the bucket.
 */
#pragma once

#include <uthash.h>

#include "base/clock.h"
#include "base/os/files.h"
#include "broker/net/session.h"
#include "proto/files/chunk_store.h"

/* Existing file stores have this name on disk, so it cannot change. */
#define MANIFESTS_FOLDER "sealed"
#define OUTPUTS_MANIFEST MANIFESTS_FOLDER "/outputs"
#define FETCHED_MARK MANIFESTS_FOLDER "/fetched"
/* How long committed files are kept for a submission that has yet to arrive. */
#define COMMIT_HOLD_US (60 * SECOND_US)

/* Keeps the chunks of one manifest from being removed. */
struct hold {
    struct hash manifest;
    int submissions;  /* the unfinished submissions that use these files */
    int64_t until_us; /* COMMIT_HOLD_US after the commit, as a steady time */
};

struct bucket {
    struct bucket_id id;
    char *path;
    struct chunk_store chunk_store; /* open only during a task */
    bool is_counted;                /* whether `bytes` has been worked out yet */
    uint64_t bytes;
    VEC(struct hold) holds;
    UT_hash_handle hh;
};

/* All buckets. Only the file store's thread uses this. */
struct buckets {
    struct path folder;
    struct bucket *buckets; /* by name */
    int64_t opened_us;      /* the wall time at which this broker started */
    uint64_t quota_bytes;
    int64_t keep_us;    /* how long unused files are kept; 0 until the first FILESTORE_RULES */
    int64_t collect_us; /* the steady time at which old files are next removed */
};

/* Returns the bucket of this name, and adds it to the table if it is not there. */
struct bucket *bucket_of(struct buckets *buckets, const struct bucket_id *id);
/* Frees a bucket that has been taken out of the table. Its folder stays. */
void bucket_free(struct bucket *bucket);
void buckets_free(struct buckets *buckets);

bool bucket_is_of_job(const struct bucket *bucket);
/* Returns the bucket's hold on a manifest, and adds one if there is none. */
struct hold *bucket_hold(struct bucket *bucket, const struct hash *manifest);
struct path bucket_manifest_path(const struct bucket *bucket, const struct hash *manifest);

/*
 * Calls `visit` for each chunk of the manifest, including its index chunks. Returns false if an
 * index chunk is missing, or as soon as `visit` does.
 */
bool bucket_each_chunk(const struct bucket *bucket, const FileManifest *manifest,
                       bool (*visit)(void *context, const struct hash *hash), void *context);
/* Removes chunks as `sweep` says, except those that a hold keeps, and counts the bytes left. */
void bucket_sweep(struct bucket *bucket, struct chunk_eviction sweep);

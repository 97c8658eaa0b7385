/* One shelf of the depot: how full it is, which parcels are held on it, and what may go. */
#pragma once

#include <uthash.h>

#include "base/clock.h"
#include "base/os/files.h"
#include "broker/net/session.h"
#include "proto/files/chunk_store.h"

#define OUTPUTS_SEAL "sealed/outputs"
/* Between a parcel's seal and its submission. */
#define SEAL_HOLD_US (60 * SECOND_US)

struct hold {
    struct hash manifest;
    int submissions;  /* that are unfinished */
    int64_t until_us; /* a steady time: it is sealed, and its submission is yet to come */
};

struct bucket {
    struct bucket_id id;
    char *path;
    struct chunk_store chunk_store; /* open only while it is in use */
    bool is_counted;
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
/* Creates it if need be. */
struct hold *bucket_hold(struct bucket *bucket, const struct hash *manifest);
struct path bucket_seal_path(const struct bucket *bucket, const struct hash *manifest);

/* Calls `visit` for each chunk, index chunks too. False if an index chunk is missing, or it says
 * so. */
bool bucket_each_chunk(const struct bucket *bucket, const FileManifest *manifest,
                       bool (*visit)(void *context, const struct hash *hash), void *context);
/* Spares the chunks of the parcels that are held. */
void bucket_sweep(struct bucket *bucket, struct sweep sweep);

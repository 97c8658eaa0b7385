/*
 * A folder of chunks, one file each. A file's mtime is the time of its last use. The broker keeps
 * chunks as they were sent. Their readers keep them unsealed, and under their hashes.
 */
#pragma once

#include "proto/files/chunks.h"

/* A file counts as at least this many bytes, which is what it takes on most disks. */
enum {
    CHUNK_STORE_LEAST_BYTES = 4096
};

struct chunk_store {
    int fd;
    /* if set, it is hashed into the names, so that owners cannot see each other's chunks */
    blob owner;
};

/* Creates the folder if it is missing. */
bool chunk_store_open(struct chunk_store *store, const char *path, struct error *error);

struct chunk_name {
    char text[2 * HASH_BYTES + 1];
};

struct chunk_name chunk_store_name(const struct chunk_store *store, const struct hash *hash);
/* Returns whether the chunk is present, and marks it as just used. */
bool chunk_store_touch(const struct chunk_store *store, const struct hash *hash);
/* Stores a chunk and starts its writeback, since a later burst would delay a daemon's commits. */
bool chunk_store_put(const struct chunk_store *store, const struct hash *hash, blob packed,
                     struct error *error);
/* Reads a compressed chunk into CHUNK_MOST_PACKED_BYTES at `out`. It is empty if it is missing. */
blob chunk_store_get(const struct chunk_store *store, const struct hash *hash, uint8_t *out);
/*
 * Reads, decompresses and verifies a chunk into CHUNK_MOST_BYTES at `out`. A damaged chunk is
 * removed, and gives an empty result.
 */
blob chunk_store_read(const struct chunk_store *store, const struct hash *hash, uint8_t *out);
/* Returns whether a chunk, which may be sealed, is there and whole. A damaged one is removed. */
bool chunk_store_check(const struct chunk_store *store, const struct hash *name);

/* Says which chunks chunk_store_evict removes. */
struct chunk_eviction {
    int64_t expired_us;   /* chunks last used before this are removed */
    uint64_t most_bytes;  /* then the oldest are removed, down to this total */
    int64_t protected_us; /* chunks used since this are not removed for space */
    bool (*is_held)(void *context, const char *name); /* if set, says which chunks must stay */
    void *context;
    int64_t newest_removed_us; /* output: the last use of the newest chunk that was removed */
};

/* Removes chunks, and returns how many bytes remain. Subfolders are left alone. */
uint64_t chunk_store_evict(const struct chunk_store *store, struct chunk_eviction *eviction);
/*
 * Returns whether the disk has this much free, beyond a reserve that is left for a daemon's store.
 */
bool chunk_store_has_room(const char *path, uint64_t bytes);
/* Removes the folder and the chunks in it. */
void chunk_store_remove(const char *path);

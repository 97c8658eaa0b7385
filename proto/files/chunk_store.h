/* A folder of packed chunks, a file each. A file's time is that of its last use. */
#pragma once

#include "proto/files/chunks.h"

/* A file counts as at least this much, as it does on most disks. */
enum {
    CHUNK_STORE_LEAST_BYTES = 4096
};

struct chunk_store {
    int fd;
    blob owner; /* if set, it goes into the names, so that several can share a folder unseen */
};

/* Makes the folder if need be. */
bool chunk_store_open(struct chunk_store *chunk_store, const char *path, struct error *error);

struct chunk_name {
    char text[2 * HASH_BYTES + 1];
};

struct chunk_name chunk_store_name(const struct chunk_store *chunk_store, const struct hash *hash);
/* Whether it is there; this counts as a use. */
bool chunk_store_touch(const struct chunk_store *chunk_store, const struct hash *hash);
/* The kernel starts to write it out at once: a flood of it later would hold up a daemon's commits.
 */
bool chunk_store_put(const struct chunk_store *chunk_store, const struct hash *hash, blob packed,
                     struct error *error);
/* `out` has room for CHUNK_MOST_PACKED_BYTES. Empty if it is not there. */
blob chunk_store_get(const struct chunk_store *chunk_store, const struct hash *hash, uint8_t *out);
/* The same, unpacked into CHUNK_MOST_BYTES. One that is damaged is removed. */
blob chunk_store_read(const struct chunk_store *chunk_store, const struct hash *hash, uint8_t *out);

struct chunk_eviction {
    int64_t expired_us;                               /* what was last used before this goes */
    uint64_t most_bytes;                              /* and so do the oldest, down to this much */
    int64_t protected_us;                             /* but not for that, if used since this */
    bool (*is_held)(void *context, const char *name); /* and so stays; may be NULL */
    void *context;
    int64_t newest_removed_us; /* set by the sweep */
};

/* Returns how many bytes are left. Folders in it are left alone. */
uint64_t chunk_store_evict(const struct chunk_store *chunk_store, struct chunk_eviction *sweep);
/* Whether the disk has so much, beside what it keeps for a daemon's store. */
bool chunk_store_has_room(const char *path, uint64_t bytes);
/* With its files. */
void chunk_store_remove(const char *path);

#include "proto/files/chunk_store.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <sodium.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>

#include "base/clock.h"
#include "base/os/files.h"
#include "base/parse/units.h"
#include "proto/files/sealed_chunks.h"

#define MOST_RESERVED_BYTES (1024 * MIB_BYTES)
enum {
    RESERVED_PARTS_OF_DISK = 20
};

bool chunk_store_open(struct chunk_store *store, const char *path, struct error *error)
{
    store->fd = folder_make_private(path, error)
                    ? open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC | O_NOFOLLOW)
                    : -2;
    if (store->fd == -1)
        error_set(error, "cannot open %s: %s", path, strerror(errno));
    return store->fd >= 0;
}

struct chunk_name chunk_store_name(const struct chunk_store *store, const struct hash *hash)
{
    struct hash own = *hash;
    struct chunk_name name;

    if (store->owner.len)
        crypto_generichash(own.bytes, HASH_BYTES, hash->bytes, HASH_BYTES, store->owner.data,
                           store->owner.len);
    sodium_bin2hex(name.text, sizeof(name.text), own.bytes, HASH_BYTES);
    return name;
}

/* Sets the mtime explicitly, because the kernel's own timestamps are too coarse for eviction. */
static bool stamp(int fd, const char *name)
{
    struct timespec times[2] = {{.tv_nsec = UTIME_OMIT}};

    clock_gettime(CLOCK_REALTIME, &times[1]);
    return (name ? utimensat(fd, name, times, 0) : futimens(fd, times)) == 0;
}

bool chunk_store_touch(const struct chunk_store *store, const struct hash *hash)
{
    return stamp(store->fd, chunk_store_name(store, hash).text);
}

/* The file need not be written atomically, since every reader verifies a chunk's hash. */
bool chunk_store_put(const struct chunk_store *store, const struct hash *hash, blob packed,
                     struct error *error)
{
    struct chunk_name name = chunk_store_name(store, hash);
    int fd = openat(store->fd, name.text, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);

    if (fd < 0 && errno == EEXIST)
        return true;

    bool written = fd >= 0 && write_all(fd, packed.data, packed.len) && stamp(fd, NULL);

    if (!written) {
        error_set(error, "%s", strerror(errno));
        unlinkat(store->fd, name.text, 0);
    } else {
        sync_file_range(fd, 0, 0, SYNC_FILE_RANGE_WRITE);
    }
    close_once(&fd);
    return written;
}

blob chunk_store_get(const struct chunk_store *store, const struct hash *hash, uint8_t *out)
{
    int fd = openat(store->fd, chunk_store_name(store, hash).text, O_RDONLY | O_CLOEXEC);
    ssize_t got = fd < 0 ? 0 : read(fd, out, CHUNK_MOST_PACKED_BYTES);

    close_once(&fd);
    return blob_of(out, (size_t)MAX(got, 0));
}

blob chunk_store_read(const struct chunk_store *store, const struct hash *hash, uint8_t *out)
{
    uint8_t packed[CHUNK_MOST_PACKED_BYTES];
    blob raw = chunk_unpack(chunk_store_get(store, hash, packed), hash, out);

    if (!raw.len)
        unlinkat(store->fd, chunk_store_name(store, hash).text, 0);
    return raw;
}

bool chunk_store_check(const struct chunk_store *store, const struct hash *name)
{
    uint8_t stored[CHUNK_MOST_PACKED_BYTES];
    bool is_intact = chunk_is_intact(chunk_store_get(store, name, stored), name);

    if (!is_intact)
        unlinkat(store->fd, chunk_store_name(store, name).text, 0);
    return is_intact;
}

struct item {
    struct chunk_name name;
    uint32_t bytes;
    int64_t used_us;
};

static int oldest_first(const void *a, const void *b)
{
    return COMPARE(((const struct item *)a)->used_us, ((const struct item *)b)->used_us);
}

uint64_t chunk_store_evict(const struct chunk_store *store, struct chunk_eviction *eviction)
{
    DIR *folder = fdopendir(openat(store->fd, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC));
    VEC(struct item) candidates = {0};
    uint64_t total = 0;
    struct stat info;

    for (const struct dirent *entry; folder && (entry = readdir(folder));) {
        if (fstatat(store->fd, entry->d_name, &info, AT_SYMLINK_NOFOLLOW) != 0 ||
            !S_ISREG(info.st_mode))
            continue;

        struct item item = {.bytes = (uint32_t)MAX(info.st_size, CHUNK_STORE_LEAST_BYTES),
                            .used_us =
                                info.st_mtim.tv_sec * SECOND_US + info.st_mtim.tv_nsec / 1000};

        snprintf(item.name.text, sizeof(item.name.text), "%s", entry->d_name);
        total += item.bytes;
        if (item.used_us < MAX(eviction->expired_us, eviction->protected_us) &&
            !(eviction->is_held && eviction->is_held(eviction->context, entry->d_name)))
            VEC_PUSH(candidates, item);
    }
    if (folder)
        closedir(folder);
    if (candidates.len)
        qsort(candidates.items, candidates.len, sizeof(struct item), oldest_first);
    VEC_EACH (item, candidates) {
        if ((item->used_us < eviction->expired_us || total > eviction->most_bytes) &&
            unlinkat(store->fd, item->name.text, 0) == 0) {
            total -= item->bytes;
            eviction->newest_removed_us = item->used_us;
        }
    }
    VEC_FREE(candidates);
    return total;
}

bool chunk_store_has_room(const char *path, uint64_t bytes)
{
    struct disk_space disk = disk_space_at(path);

    return disk.free_bytes >=
           MIN(disk.total_bytes / RESERVED_PARTS_OF_DISK, MOST_RESERVED_BYTES) + bytes;
}

void chunk_store_remove(const char *path)
{
    struct chunk_store store = {open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC | O_NOFOLLOW)};

    if (store.fd >= 0)
        chunk_store_evict(&store, &(struct chunk_eviction){.expired_us = NEVER_US});
    close_once(&store.fd);
    rmdir(path);
}

/* Preallocates disk space for the store, so that it can still commit after the disk has filled. */
#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "base/os/files.h"
#include "store/internal.h"

enum {
    STEP_BYTES = 1024 * 1024,
    /* A file's st_blocks also counts the filesystem's index of its extents. */
    INDEX_SLACK_BYTES = 64 * 1024
};

static uint64_t used_bytes(const struct store *store)
{
    MDB_envinfo info;
    MDB_stat pages;

    mdb_env_info(store->env, &info);
    mdb_env_stat(store->env, &pages);
    /* Uncommitted bytes count twice, because pages are left half empty when they split. */
    return (info.me_last_pgno + 1) * pages.ms_psize + 2 * store->uncommitted_bytes;
}

bool store_make_room(struct store *store, uint64_t bytes)
{
    uint64_t used = used_bytes(store), end = roundup(used + bytes, STEP_BYTES);
    struct stat file;
    int fd;

    if (used + bytes <= store->allocated_bytes)
        return true;
    if (end > store->map_bytes || mdb_env_get_fd(store->env, &fd) != 0)
        return false;

    uint64_t start = MIN(store->allocated_bytes, used);

    if (fallocate(fd, FALLOC_FL_KEEP_SIZE, (off_t)start, (off_t)(end - start)) == 0) {
        store->allocated_bytes = end;
        return true;
    }
    if (errno == EOPNOTSUPP)
        return disk_space_at(store->path).free_bytes >= bytes;
    /* The disk is full, but an earlier process may have preallocated enough. */
    return fstat(fd, &file) == 0 &&
           (uint64_t)file.st_blocks * S_BLKSIZE >= used + bytes + INDEX_SLACK_BYTES;
}

uint64_t store_disk_free_bytes(const struct store *store)
{
    return disk_space_at(store->path).free_bytes;
}

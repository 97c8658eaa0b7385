#include "worker/ipc/disk_space.h"

#include <sys/statvfs.h>

#include "base/os/files.h"
#include "base/parse/units.h"
#include "proto/files/chunk_store.h"

#define LEAST_FREE_BYTES (4 * MIB_BYTES)
enum {
    LEAST_FREE_INODES = 16,
    SPARED_PARTS_OF_INODES = 20,
    MOST_SPARED_INODES = 100000,
    WATCHED_PARTS_OF_DISK = 5
};

/* Some filesystems have no fixed number of inodes, and report a total of zero. */
static bool lacks_inodes(const char *path, uint64_t most_spared)
{
    struct statvfs disk;

    return statvfs(path, &disk) == 0 && disk.f_files &&
           disk.f_favail < MAX(MIN(disk.f_files / SPARED_PARTS_OF_INODES, most_spared), 1);
}

bool scratch_is_full(const char *path)
{
    struct disk_space disk = disk_space_at(path);

    return disk.free_bytes < MIN(LEAST_FREE_BYTES, disk.total_bytes / WATCHED_PARTS_OF_DISK) ||
           lacks_inodes(path, LEAST_FREE_INODES);
}

bool scratch_is_short(const char *path, uint64_t kept_bytes, uint64_t needed_bytes)
{
    struct disk_space disk = disk_space_at(path);

    return scratch_is_full(path) || !chunk_store_has_room(path, needed_bytes) ||
           lacks_inodes(path, MOST_SPARED_INODES) ||
           disk.free_bytes <
               needed_bytes + MIN(disk.total_bytes / WATCHED_PARTS_OF_DISK, kept_bytes);
}

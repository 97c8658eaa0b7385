#include "base/os/folder_stamp.h"

#include <fcntl.h>
#include <sys/stat.h>

uint64_t folder_stamp(const char *path)
{
    struct statx info;

    if (statx(AT_FDCWD, path, 0, STATX_INO | STATX_BTIME, &info) != 0)
        return 0;
    if (!(info.stx_mask & STATX_BTIME) || !info.stx_btime.tv_sec)
        return info.stx_ino << 1;

    uint64_t birth = (uint64_t)info.stx_btime.tv_sec << 32 | info.stx_btime.tv_nsec;

    return (birth ^ info.stx_ino) << 1 | STAMP_HAS_BIRTH;
}

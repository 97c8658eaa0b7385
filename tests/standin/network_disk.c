/* A library to preload. Every path that starts with $NETWORK_DISK appears to be on NFS. */
#include <linux/magic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/vfs.h>
#include <unistd.h>

int statfs(const char *file, struct statfs *buf)
{
    const char *remote = getenv("NETWORK_DISK");
    int status = (int)syscall(SYS_statfs, file, buf);

    if (status == 0 && remote && strncmp(file, remote, strlen(remote)) == 0)
        buf->f_type = NFS_SUPER_MAGIC;
    return status;
}

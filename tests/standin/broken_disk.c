/* Preloaded, makes every fdatasync fail while the file that BROKEN_DISK_MARK names exists. */
#include <errno.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

int fdatasync(int fildes)
{
    const char *mark = getenv("BROKEN_DISK_MARK");

    if (!mark || access(mark, F_OK) != 0)
        return (int)syscall(SYS_fdatasync, fildes);
    errno = EIO;
    return -1;
}

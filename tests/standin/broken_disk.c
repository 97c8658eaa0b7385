/*
 * A library to preload. While the file that BROKEN_DISK_MARK names exists, every fdatasync fails.
 * While the file that HUNG_DISK_MARK names exists, a supervisor's writes of output hang.
 */
#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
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

ssize_t write(int fd, const void *buf, size_t n)
{
    const char *mark = n > 1 && strcmp(program_invocation_short_name, "gpool-supervisor") == 0
                           ? getenv("HUNG_DISK_MARK")
                           : NULL;

    while (mark && access(mark, F_OK) == 0)
        poll(NULL, 0, 20);
    return syscall(SYS_write, fd, buf, n);
}

/* A library to preload. It adds 5 ms to every sync, as an ordinary disk does. */
#include <fcntl.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

static void linger(void)
{
    nanosleep(&(struct timespec){.tv_nsec = 5 * 1000 * 1000}, NULL);
}

int fsync(int fd)
{
    linger();
    return (int)syscall(SYS_fsync, fd);
}

int fdatasync(int fildes)
{
    linger();
    return (int)syscall(SYS_fdatasync, fildes);
}

/* LMDB's second sync is a write to a descriptor that has O_DSYNC. */
static ssize_t write_at(int fd, const void *data, size_t size, off_t offset)
{
    if (fcntl(fd, F_GETFL) & O_DSYNC)
        linger();
    return syscall(SYS_pwrite64, fd, data, size, offset);
}

ssize_t plain_pwrite(int, const void *, size_t, off_t) __asm__("pwrite")
    __attribute__((alias("write_at")));
ssize_t large_pwrite(int, const void *, size_t, off_t) __asm__("pwrite64")
    __attribute__((alias("write_at")));

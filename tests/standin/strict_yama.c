/* A library to preload. It hides other processes' system calls, as Yama's ptrace_scope 2 does. */
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

static int open_unless_hidden(const char *path, int flags, ...)
{
    va_list rest;

    va_start(rest, flags);

    mode_t mode = flags & O_CREAT ? va_arg(rest, mode_t) : 0;

    va_end(rest);
    if (strstr(path, "/proc/") == path && (strstr(path, "/syscall") || strstr(path, "/mem"))) {
        errno = EPERM;
        return -1;
    }
    return (int)syscall(SYS_openat, AT_FDCWD, path, flags, mode);
}

int plain_open(const char *, int, ...) __asm__("open") __attribute__((alias("open_unless_hidden")));
int large_open(const char *, int, ...) __asm__("open64")
    __attribute__((alias("open_unless_hidden")));

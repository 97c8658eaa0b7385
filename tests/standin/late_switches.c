/*
 * A library to preload. It blanks the count of voluntary context switches in each thread's status
 * file, to mimic the moment when the kernel shows a thread as asleep but has not counted that yet.
 */
#include <fcntl.h>
#include <stdarg.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

static int without_count(int status)
{
    char text[4096] = "";
    char *count = read(status, text, sizeof(text) - 1) > 0 ? strstr(text, "\nvoluntary_") : NULL;
    int copy = memfd_create("status", MFD_CLOEXEC);

    close(status);
    if (count)
        strchr(count, ':')[1] = '\0';
    return write(copy, text, strlen(text)) < 0 ? -1 : copy;
}

static int open_late(const char *path, int flags, ...)
{
    va_list rest;

    va_start(rest, flags);

    int fd =
        (int)syscall(SYS_openat, AT_FDCWD, path, flags, flags & O_CREAT ? va_arg(rest, mode_t) : 0);

    va_end(rest);
    return fd >= 0 && strstr(path, "/task/") && strstr(path, "/status") ? without_count(fd) : fd;
}

int large_open(const char *, int, ...) __asm__("open64") __attribute__((alias("open_late")));

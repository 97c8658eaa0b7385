/*
 * A library to preload, which makes this look like another machine, or like a rebooted one.
 * OTHER_CLOCK_FILE holds the seconds by which the wall clock is off, OTHER_BOOT_FILE holds the
 * boot id, OTHER_LOAD_FILE the load average, and OTHER_LESS_PAGES pages of memory are missing.
 */
#include <dlfcn.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

static int open_plainly(const char *path, int flags, int mode)
{
    return (int)syscall(SYS_openat, AT_FDCWD, path, flags, mode);
}

int clock_gettime(clockid_t clock_id, struct timespec *tp)
{
    const char *path = clock_id == CLOCK_REALTIME ? getenv("OTHER_CLOCK_FILE") : NULL;
    int status = (int)syscall(SYS_clock_gettime, clock_id, tp);
    int fd = path ? open_plainly(path, O_RDONLY | O_CLOEXEC, 0) : -1;
    char seconds[32] = "";

    if (fd >= 0 && read(fd, seconds, sizeof(seconds) - 1) > 0)
        tp->tv_sec += strtol(seconds, NULL, 10);
    if (fd >= 0)
        close(fd);
    return status;
}

time_t time(time_t *timer)
{
    struct timespec now;

    clock_gettime(CLOCK_REALTIME, &now);
    if (timer)
        *timer = now.tv_sec;
    return now.tv_sec;
}

int open64(const char *file, int oflag, ...)
{
    const char *boot = getenv("OTHER_BOOT_FILE"), *load = getenv("OTHER_LOAD_FILE");
    va_list args;

    va_start(args, oflag);

    int mode = oflag & O_CREAT ? va_arg(args, int) : 0;

    va_end(args);
    if (load && strcmp(file, "/proc/loadavg") == 0)
        file = load;
    return open_plainly(boot && strstr(file, "/random/boot_id") ? boot : file, oflag, mode);
}

long sysconf(int name)
{
    const char *less = name == _SC_PHYS_PAGES ? getenv("OTHER_LESS_PAGES") : NULL;
    long (*real)(int name);

    *(void **)&real = dlsym(RTLD_NEXT, "sysconf");
    return real(name) - (less ? strtol(less, NULL, 10) : 0);
}

#include "base/os/standard_streams.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"

/* A shell's `fg` sends no signal to a running process, so the only way to notice it is to poll. */
#define FOREGROUND_CHECK_US (100 * MILLISECOND_US)

void standard_streams_reserve(void)
{
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0)
            open("/dev/null", O_RDONLY | O_CLOEXEC);
}

bool standard_input_is_null(void)
{
    struct stat input, null;

    return fstat(STDIN_FILENO, &input) == 0 && S_ISCHR(input.st_mode) &&
           stat("/dev/null", &null) == 0 && input.st_rdev == null.st_rdev;
}

bool standard_input_is_in_background(void)
{
    pid_t foreground = tcgetpgrp(STDIN_FILENO);

    return foreground > 0 && foreground != getpgrp();
}

int standard_input_to_poll(int64_t *until_us)
{
    if (!standard_input_is_in_background())
        return STDIN_FILENO;

    int64_t check_us = clock_steady_us() + FOREGROUND_CHECK_US;

    *until_us = MIN(*until_us, check_us);
    return -1;
}

ssize_t standard_input_read(void *data, size_t size)
{
    sigset_t stop, before;
    struct stat input;

    /* With SIGTTIN blocked, a read from the background fails with EIO. */
    sigemptyset(&stop);
    sigaddset(&stop, SIGTTIN);
    sigprocmask(SIG_BLOCK, &stop, &before);

    ssize_t got = read(STDIN_FILENO, data, size);

    sigprocmask(SIG_SETMASK, &before, NULL);
    if (got >= 0 || errno != EIO || fstat(STDIN_FILENO, &input) != 0 || !S_ISCHR(input.st_mode))
        return got;
    /* isatty() fails on a terminal that has been hung up. */
    if (!isatty(STDIN_FILENO))
        return 0;
    errno = EAGAIN;
    return -1;
}

#include "base/clock.h"

#include <limits.h>
#include <sys/param.h>
#include <time.h>

static int64_t clock_read_ns(clockid_t clock)
{
    struct timespec now;

    clock_gettime(clock, &now);
    return now.tv_sec * SECOND_US * 1000 + now.tv_nsec;
}

int64_t clock_wall_us(void)
{
    return clock_read_ns(CLOCK_REALTIME) / 1000;
}

int64_t clock_steady_us(void)
{
    return clock_steady_ns() / 1000;
}

int64_t clock_steady_ns(void)
{
    return clock_read_ns(CLOCK_BOOTTIME);
}

int clock_timeout_ms(int64_t deadline_us)
{
    if (deadline_us == NEVER_US)
        return -1;

    int64_t left_ms = (deadline_us - clock_steady_us() + MILLISECOND_US - 1) / MILLISECOND_US;

    return (int)MAX(0, MIN(left_ms, INT_MAX));
}

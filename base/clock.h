/*
 * The two clocks. All times and durations in gpool are microseconds, unless a name says otherwise.
 */
#pragma once

#include <stdint.h>

#define MILLISECOND_US INT64_C(1000)
#define SECOND_US INT64_C(1000000)
#define HOUR_US (3600 * SECOND_US)
#define NEVER_US INT64_MAX

/* Returns the time since 1970. Use it for records, and not for deadlines, since it can jump. */
int64_t clock_wall_us(void);
/*
 * Returns the "steady" time: the time since boot, including any suspension of the machine. It never
 * jumps and is the same in every process of a machine, so use it for deadlines.
 */
int64_t clock_steady_us(void);
int64_t clock_steady_ns(void);
/* Converts a deadline in steady time to a timeout for poll(). NEVER_US gives -1. */
int clock_timeout_ms(int64_t deadline_us);

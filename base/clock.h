/* All times and spans are microseconds, unless their names say otherwise. */
#pragma once

#include <stdint.h>

#define MILLISECOND_US INT64_C(1000)
#define SECOND_US INT64_C(1000000)
#define HOUR_US (3600 * SECOND_US)
#define NEVER_US INT64_MAX

/* Since 1970, for records. */
int64_t clock_wall_us(void);
/* Since boot, suspension included, for deadlines; the same in every process of a machine. */
int64_t clock_steady_us(void);
int64_t clock_steady_ns(void);
/* The timeout for poll() that ends at a steady time, or -1 for NEVER_US. */
int clock_timeout_ms(int64_t deadline_us);

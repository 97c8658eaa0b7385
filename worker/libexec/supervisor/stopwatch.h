/* Measures how long the supervisor's job runs. Any of the supervisor's threads may use it. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct stopwatch_reading {
    int64_t at_us; /* the steady time of the reading, or of the stop */
    int64_t ran_us, paused_us;
    bool is_paused;
};

/* After a reset the stopwatch reads zero until it is started. */
void stopwatch_reset(void);
void stopwatch_start(int64_t began_us);
void stopwatch_pause(bool is_paused);
/* Only the first stop counts. */
void stopwatch_stop(void);
struct stopwatch_reading stopwatch_read(void);

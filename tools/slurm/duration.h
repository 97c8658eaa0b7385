/* Slurm's two ways to print a length of time. */
#pragma once

#include <stdint.h>

#include "base/arena.h"

enum {
    MINUTE_S = 60,
    HOUR_S = 3600,
    DAY_S = 86400
};

/* Prints all digits, as sacct and scontrol do: 00:00:05, or 1-02:00:00. */
const char *duration_long(struct arena *arena, int64_t seconds);
/* Leaves out leading zeros, as squeue and sinfo do: 0:05, or 1-02:00:00. */
const char *duration_short(struct arena *arena, int64_t seconds);

#include "tools/slurm/duration.h"

#include <inttypes.h>
#include <string.h>

const char *duration_long(struct arena *arena, int64_t seconds)
{
    return arena_printf(arena, "%s%02d:%02d:%02d",
                        seconds >= DAY_S ? arena_printf(arena, "%" PRId64 "-", seconds / DAY_S)
                                         : "",
                        (int)(seconds % DAY_S / HOUR_S), (int)(seconds % HOUR_S / MINUTE_S),
                        (int)(seconds % MINUTE_S));
}

const char *duration_short(struct arena *arena, int64_t seconds)
{
    const char *clock = duration_long(arena, seconds) + (seconds < HOUR_S ? strlen("00:") : 0);

    return clock + (*clock == '0');
}

#pragma once

#include "broker/core/core.h"

/* Calls `look` while the jobs that are ahead of this one have their reservations. Starts nothing.
 */
void schedule_inspect(struct core *core, const struct job *job, int64_t now_us,
                      void (*look)(void *context), void *context);

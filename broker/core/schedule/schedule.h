#pragma once

#include "broker/core/model/state.h"
#include "broker/core/queue/queue.h"

/*
 * Calls `look` while the waiting jobs that come before a job of this site and turn have their
 * reservations. At a site that lends, all of its own users' jobs come before. Starts nothing.
 */
void schedule_inspect(struct core *core, const struct site *origin, struct sort_key turn,
                      int64_t now_us, void (*look)(void *context), void *context);

void schedule_run(struct core *core, int64_t now_us);

int64_t schedule_next_pass_us(const struct core *core);

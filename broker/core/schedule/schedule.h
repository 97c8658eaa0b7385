/*
 * This folder makes one scheduling pass, which decides which waiting jobs start and where. This
 * folder may use the core's search, model, queue, fit and jobs folders, and base, base/parse and
 * proto/model.
 *
 * Jobs are admitted in queue order while they fit together, and are then placed together
 * (placement.h). For the first job that does not fit, a node is held and its GPU type is claimed.
 * Later jobs start only if they do not delay it. If a lender's own users were waiting, the pass
 * goes through the queue a second time to try other sites' jobs on that lender's nodes.
 *
 * A job whose turn it is may also preempt others (preempt.h), wait for a faster GPU
 * (wait_for_faster.h), or give its turn to another job of its batch (batch_turn.h).
 */
#pragma once

#include "broker/core/model/state.h"
#include "broker/core/queue/queue.h"

/*
 * Makes the backfill holds of all jobs that are ahead of a job with this request and turn, calls
 * `look`, and removes them again. At a site that lends, all of its own users' jobs count as ahead.
 * No job is started. `turns_at` may give earlier turns for single sites, by their numbers.
 */
void schedule_inspect(struct core *core, const struct resource_request *request, struct turn turn,
                      const struct turn *turns_at, int64_t now_us, void (*look)(void *context),
                      void *context);

/* Starts whatever can start. Does nothing before schedule_next_pass_us. */
void schedule_run(struct core *core, int64_t now_us);

/* Returns when a pass is next needed. After any change, that time has already come. */
int64_t schedule_next_pass_us(const struct core *core);

/* The plans of the batches that have lately had a turn: keeping them current, and following them.
 */
#pragma once

#include "broker/core/fit.h"
#include "broker/core/plan.h"

/* NULL if there is none for tasks like this one. */
struct plan *plans_find(const struct core *core, const struct job *job);
/* Whether it is missing, or a node or an estimate has failed it; and a new one can be afforded. */
bool plans_want_new(struct core *core, struct plan *plan, const struct job *job,
                    const struct ask *ask);
/* Every admitted job must have started. */
struct plan *plans_renew(struct core *core, struct plan *plan, struct job *job, int64_t now_us);

/* The next task of a slot that is free, or NULL. */
struct job *plan_next_task(const struct core *core, struct plan *plan, uint32_t slot);
void plan_note_start(struct plan *plan, uint32_t slot, int64_t now_us);
/*
 * Whether its tasks are to wait for their slots, though this one could complete elsewhere in so
 * long. If so, `next_us` comes no later than when that is to be thought over.
 */
bool plan_bids_wait(struct core *core, struct plan *plan, int64_t completion_us, int64_t now_us,
                    int64_t *next_us);
void plans_free(struct core *core);

/* The plans of the batches that have lately had a turn: keeping them current, and following them.
 */
#pragma once

#include "broker/core/fit/fit.h"
#include "broker/core/schedule/batch_plan.h"

/* NULL if there is none for tasks like this one. */
struct plan *plans_find(const struct core *core, const struct job *job);
/* Whether it is missing, or a node or an estimate has failed it; and a new one can be afforded. */
bool plans_want_new(struct core *core, struct plan *plan, const struct job *job,
                    const struct fit_query *query);
/* Every admitted job must have started. */
struct plan *plans_renew(struct core *core, struct plan *plan, struct job *job, int64_t now_us);

bool plan_has_task(const struct plan *plan, const struct job *job);

/* A task for a slot, by their numbers in the plan. */
struct plan_choice {
    uint32_t slot, task;
};

/* False unless the slot is free, has a task left, and nobody else has taken its room. */
bool plan_next_choice(const struct core *core, struct plan *plan, uint32_t slot,
                      struct plan_choice *choice);
/* The task that would end soonest in a free slot that has no more of its own, and that the job
 * whose turn it is could take. */
bool plan_spare_choice(const struct core *core, const struct plan *plan, const struct job *leader,
                       struct plan_choice *choice);
void plan_note_start(struct plan *plan, struct plan_choice choice, int64_t now_us);
/*
 * Whether its tasks are to wait for their own slots, rather than take that spare one. If so,
 * `next_us` comes no later than when that is to be thought over.
 */
bool plan_should_wait(struct core *core, struct plan *plan, struct plan_choice spare,
                      int64_t now_us, int64_t *next_us);
void plans_free(struct core *core);

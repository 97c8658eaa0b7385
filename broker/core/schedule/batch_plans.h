/* Keeps the plans of the batches that have recently had a turn, and reads their decisions. */
#pragma once

#include "broker/core/fit/fit.h"
#include "broker/core/schedule/batch_plan.h"

/* Returns the plan for tasks with this job's traits, or NULL. */
struct plan *plans_find(const struct core *core, const struct job *job);
/* Whether `plan` is NULL or out of date, and the time budget for planning allows a new one. */
bool plans_want_new(struct core *core, struct plan *plan, const struct job *job,
                    const struct fit_query *query);
/* Makes `plan` again, or a new one if it is NULL. All admitted jobs must have started. */
struct plan *plans_renew(struct core *core, struct plan *plan, struct job *job, int64_t now_us);

bool plan_has_task(const struct plan *plan, const struct job *job);

/* A task for a slot, by their numbers in the plan. */
struct plan_choice {
    uint32_t slot, task;
};

/* Finds the slot's next task. Returns false if it has none, or if it is not free. */
bool plan_next_choice(const struct core *core, struct plan *plan, uint32_t slot,
                      struct plan_choice *choice);
/*
 * Finds the task that would end soonest in a spare slot, which is a free one with no tasks left.
 * Only slots that `leader`, the job whose turn it is, could use are considered.
 */
bool plan_spare_choice(const struct core *core, const struct plan *plan, const struct job *leader,
                       struct plan_choice *choice);
void plan_note_start(struct plan *plan, struct plan_choice choice, int64_t now_us);
/*
 * Whether the tasks should wait for their own slots rather than take that spare one. If so,
 * `next_us` is lowered to when the decision is to be made again.
 */
bool plan_should_wait(struct core *core, struct plan *plan, struct plan_choice spare,
                      int64_t now_us, int64_t *next_us);
void plans_free(struct core *core);

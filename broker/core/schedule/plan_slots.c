/* The slots of a plan that has been made: which tasks each has, and when it is free. */
#include "base/clock.h"
#include "broker/core/model/job_index.h"
#include "broker/core/schedule/batch_plan.h"

void plan_clear(struct plan *plan)
{
    time_matrix_free(&plan->matrix);
    free(plan->job_ids);
    free(plan->order);
    free(plan->slots);
    plan->job_ids = NULL;
    plan->order = NULL;
    plan->slots = NULL;
    plan->wants_search = false;
}

struct assignment {
    uint32_t slot, task;
    double rank;
};

static int by_slot_and_rank(const void *a, const void *b)
{
    const struct assignment *x = a, *y = b;

    if (x->slot != y->slot)
        return COMPARE(x->slot, y->slot);
    return x->rank != y->rank ? COMPARE(x->rank, y->rank) : COMPARE(x->task, y->task);
}

void plan_assign(struct plan *plan, const uint32_t *tasks, const uint32_t *slot_of, size_t count)
{
    struct assignment *all = xcalloc(count, sizeof(*all));
    uint32_t at = 0;

    for (uint32_t i = 0; i < count; i++) {
        uint32_t task = tasks ? tasks[i] : i;

        all[i] = (struct assignment){slot_of[i], task,
                                     time_matrix_row(&plan->matrix, task)[slot_of[i]] *
                                         (plan->puts_longest_first ? -1 : 1)};
    }
    assert(plan->slots);
    qsort(all, count, sizeof(*all), by_slot_and_rank);
    for (uint32_t slot = 0; slot < plan->matrix.machines; slot++) {
        for (plan->slots[slot].next = at; at < count && all[at].slot == slot; at++)
            plan->order[at] = all[at].task;
        plan->slots[slot].end = at;
    }
    free(all);
}

struct job *plan_task(const struct core *core, const struct plan *plan, uint32_t task)
{
    struct job *job = core_job(core, plan->job_ids[task]);

    return job && job->phase == PHASE_WAITING && job->priority == plan->traits.priority ? job
                                                                                        : NULL;
}

int64_t plan_end_us(const struct core *core, const struct plan *plan, int64_t now_us,
                    uint32_t *left)
{
    int64_t end_us = now_us;

    *left = 0;
    for (uint32_t i = 0; i < plan->matrix.machines; i++) {
        const struct slot *slot = &plan->slots[i];
        int64_t own_us = slot_free_us(core, slot, now_us);

        for (uint32_t at = slot->next; at < slot->end; at++) {
            if (!plan_task(core, plan, plan->order[at]))
                continue;
            own_us += (int64_t)(time_matrix_row(&plan->matrix, plan->order[at])[i] * SECOND_US);
            end_us = MAX(end_us, own_us);
            ++*left;
        }
    }
    return end_us;
}

bool slot_is_taken(const struct core *core, const struct slot *slot)
{
    const struct job *job = slot->job_id ? core_job(core, slot->job_id) : NULL;

    return job && job->phase == PHASE_RUNNING && (!job->run || job->run->node->id == slot->node_id);
}

int64_t slot_free_us(const struct core *core, const struct slot *slot, int64_t now_us)
{
    return slot_is_taken(core, slot) ? MAX(slot->free_us, now_us) : now_us;
}

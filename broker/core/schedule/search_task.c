#include "broker/core/schedule/search_task.h"

#include "base/clock.h"
#include "broker/core/schedule/batch_plan.h"

/* A second for 512 tasks on 16 slots, less for fewer, and at most a hundredth of the batch's time.
 */
enum {
    MOST_MS = 1000,
    CELLS_PER_MS = 8,
    PARTS_OF_MAKESPAN = 100
};

static struct errand *errand_for(struct core *core, struct plan *plan, uint32_t left,
                                 int64_t makespan_us, int64_t now_us)
{
    struct errand *errand = xcalloc(1, sizeof(*errand));
    uint32_t slots = plan->etc.machines, count = 0;
    int64_t ms =
        MIN(MIN(left * slots / CELLS_PER_MS, makespan_us / MILLISECOND_US / PARTS_OF_MAKESPAN),
            MOST_MS);

    *errand = (struct errand){plan->serial,
                              xcalloc(left, sizeof(uint32_t)),
                              core->rules->placement,
                              {plan->like.submission_id, (uint64_t)MAX(ms, 1) * SEARCH_WORK_PER_MS},
                              etc_new(left, slots)};
    for (uint32_t i = 0; i < slots; i++) {
        errand->etc.ready[i] =
            (double)(slot_free_us(core, &plan->slots[i], now_us) - now_us) / SECOND_US;
        for (uint32_t at = plan->slots[i].next; at < plan->slots[i].end; at++) {
            if (!plan_task(core, plan, plan->order[at]))
                continue;
            memcpy(etc_row(&errand->etc, count), etc_row(&plan->etc, plan->order[at]),
                   slots * sizeof(double));
            errand->tasks[count++] = plan->order[at];
        }
    }
    plan->searched_tasks = plan->etc.tasks;
    return errand;
}

struct errand *core_take_errand(struct core *core, int64_t now_us)
{
    VEC_EACH (plan, core->plans) {
        uint32_t left = 0;
        int64_t end_us = (*plan)->wants_search ? plan_end_us(core, *plan, now_us, &left) : 0;

        (*plan)->wants_search = false;
        if (left > 1)
            return errand_for(core, *plan, left, end_us - now_us, now_us);
    }
    return NULL;
}

void errand_run(struct errand *errand)
{
    errand->schedule = schedule_new(&errand->etc);
    placement_solve(errand->placement, &errand->etc, &errand->terms, &errand->schedule);
}

static void offer_schedule(struct core *core, struct plan *plan, struct errand *errand,
                           int64_t now_us)
{
    struct schedule *schedule = &errand->schedule;
    uint32_t left, kept = 0;
    int64_t end_us = plan_end_us(core, plan, now_us, &left);
    double makespan = 0;

    for (uint32_t i = 0; i < errand->etc.machines; i++)
        schedule->loads[i] =
            (double)(slot_free_us(core, &plan->slots[i], now_us) - now_us) / SECOND_US;
    for (uint32_t task = 0; task < errand->etc.tasks; task++) {
        uint32_t slot = schedule->machine_of[task];

        if (!plan_task(core, plan, errand->tasks[task]))
            continue;
        schedule->loads[slot] += etc_row(&errand->etc, task)[slot];
        makespan = MAX(makespan, schedule->loads[slot]);
        errand->tasks[kept] = errand->tasks[task];
        schedule->machine_of[kept++] = slot;
    }
    if (kept && makespan * SECOND_US < (double)(end_us - now_us)) {
        plan_deal(plan, errand->tasks, schedule->machine_of, kept);
        core->changed = true;
    }
}

void core_return_errand(struct core *core, struct errand *errand, int64_t now_us)
{
    VEC_EACH (plan, core->plans)
        if ((*plan)->serial == errand->plan_serial)
            offer_schedule(core, *plan, errand, now_us);
    errand_free(errand);
}

void errand_free(struct errand *errand)
{
    schedule_free(&errand->schedule);
    etc_free(&errand->etc);
    free(errand->tasks);
    free(errand);
}

#include "broker/core/schedule/search_task.h"

#include "base/clock.h"
#include "broker/core/schedule/batch_plan.h"

/*
 * A search gets a second for 512 tasks on 16 slots, and less for a smaller matrix. It never gets
 * more than a hundredth of the time that the batch has left.
 */
enum {
    MOST_MS = 1000,
    CELLS_PER_MS = 8,
    PARTS_OF_MAKESPAN = 100
};

static struct search_task *search_task_for(struct core *core, struct plan *plan, uint32_t left,
                                           int64_t makespan_us, int64_t now_us)
{
    struct search_task *search_task = xcalloc(1, sizeof(*search_task));
    uint32_t slots = plan->matrix.machines, count = 0;
    int64_t ms =
        MIN(MIN(left * slots / CELLS_PER_MS, makespan_us / MILLISECOND_US / PARTS_OF_MAKESPAN),
            MOST_MS);

    *search_task = (struct search_task){
        plan->serial,
        xcalloc(left, sizeof(uint32_t)),
        core->rules->placement,
        {plan->traits.submission_id, (uint64_t)MAX(ms, 1) * SEARCH_WORK_PER_MS},
        time_matrix_new(left, slots)};
    for (uint32_t i = 0; i < slots; i++) {
        search_task->matrix.ready[i] =
            (double)(slot_free_us(core, &plan->slots[i], now_us) - now_us) / SECOND_US;
        for (uint32_t at = plan->slots[i].next; at < plan->slots[i].end; at++) {
            if (!plan_task(core, plan, plan->order[at]))
                continue;
            memcpy(time_matrix_row(&search_task->matrix, count),
                   time_matrix_row(&plan->matrix, plan->order[at]), slots * sizeof(double));
            search_task->tasks[count++] = plan->order[at];
        }
    }
    plan->searched_tasks = plan->matrix.tasks;
    return search_task;
}

struct search_task *search_task_take(struct core *core, int64_t now_us)
{
    VEC_EACH (plan, core->plans) {
        uint32_t left = 0;
        int64_t end_us = (*plan)->wants_search ? plan_end_us(core, *plan, now_us, &left) : 0;

        (*plan)->wants_search = false;
        if (left > 1)
            return search_task_for(core, *plan, left, end_us - now_us, now_us);
    }
    return NULL;
}

void search_task_run(struct search_task *search_task)
{
    search_task->schedule = schedule_new(&search_task->matrix);
    placement_solve(search_task->placement, &search_task->matrix, &search_task->terms,
                    &search_task->schedule);
}

static void adopt_if_better(struct core *core, struct plan *plan, struct search_task *search_task,
                            int64_t now_us)
{
    struct schedule *schedule = &search_task->schedule;
    uint32_t left, kept = 0;
    int64_t end_us = plan_end_us(core, plan, now_us, &left);
    double makespan = 0;

    for (uint32_t i = 0; i < search_task->matrix.machines; i++)
        schedule->loads[i] =
            (double)(slot_free_us(core, &plan->slots[i], now_us) - now_us) / SECOND_US;
    for (uint32_t task = 0; task < search_task->matrix.tasks; task++) {
        uint32_t slot = schedule->machine_of[task];

        if (!plan_task(core, plan, search_task->tasks[task]))
            continue;
        schedule->loads[slot] += time_matrix_row(&search_task->matrix, task)[slot];
        makespan = MAX(makespan, schedule->loads[slot]);
        search_task->tasks[kept] = search_task->tasks[task];
        schedule->machine_of[kept++] = slot;
    }
    if (kept && makespan * SECOND_US < (double)(end_us - now_us)) {
        plan_assign(plan, search_task->tasks, schedule->machine_of, kept);
        core->changed = true;
    }
}

void search_task_return(struct core *core, struct search_task *search_task, int64_t now_us)
{
    VEC_EACH (plan, core->plans)
        if ((*plan)->serial == search_task->plan_serial)
            adopt_if_better(core, *plan, search_task, now_us);
    search_task_free(search_task);
}

void search_task_free(struct search_task *search_task)
{
    schedule_free(&search_task->schedule);
    time_matrix_free(&search_task->matrix);
    free(search_task->tasks);
    free(search_task);
}

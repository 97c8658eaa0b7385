/*
 * A search for a better plan, which the core hands out, since it takes up to a second. Meanwhile
 * the batch goes by the plan that it has.
 */
#pragma once

#include "broker/core/model/state.h"
#include "broker/core/search/search.h"

struct search_task {
    uint64_t plan_serial;
    uint32_t *tasks; /* their numbers in the plan */
    const struct placement *placement;
    struct search_terms terms;
    struct time_matrix matrix;
    struct schedule schedule;
};

/* NULL if no plan wants one. Call it after a pass. */
struct search_task *search_task_take(struct core *core, int64_t now_us);
/* It touches nothing but the errand, and so can run on any thread. */
void search_task_run(struct search_task *search_task);
/* Frees it. Its schedule is taken if it is better for the tasks that still wait. */
void search_task_return(struct core *core, struct search_task *search_task, int64_t now_us);

void search_task_free(struct search_task *search_task);

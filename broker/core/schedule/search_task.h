/*
 * A search for a better plan of a batch. It takes up to a second, so the core hands it out to be
 * run elsewhere. Meanwhile the batch follows the plan that it has.
 */
#pragma once

#include "broker/core/model/state.h"
#include "broker/core/search/search.h"

struct search_task {
    uint64_t plan_serial;
    uint32_t *tasks; /* for each row of the matrix, the task's number in the plan */
    const struct placement *placement;
    struct search_terms terms;
    struct time_matrix matrix;
    struct schedule schedule;
};

/* Returns a search to run, or NULL if no plan wants one. Call it after a pass. */
struct search_task *search_task_take(struct core *core, int64_t now_us);
/* Uses nothing but the search task, and so can run on any thread. */
void search_task_run(struct search_task *search_task);
/* Adopts the result if it is better for the tasks that still wait, and frees the search task. */
void search_task_return(struct core *core, struct search_task *search_task, int64_t now_us);

void search_task_free(struct search_task *search_task);

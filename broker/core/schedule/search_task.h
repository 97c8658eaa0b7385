/*
 * A search for a better plan, which the core hands out, since it takes up to a second. Meanwhile
 * the batch goes by the plan that it has.
 */
#pragma once

#include "broker/core/core.h"
#include "broker/core/search/search.h"

struct errand {
    uint64_t plan_serial;
    uint32_t *tasks; /* their numbers in the plan */
    const struct placement *placement;
    struct search_terms terms;
    struct etc etc;
    struct schedule schedule;
};

/* NULL if no plan wants one. Call it after a pass. */
struct errand *core_take_errand(struct core *core, int64_t now_us);
/* It touches nothing but the errand, and so can run on any thread. */
void errand_run(struct errand *errand);
/* Frees it. Its schedule is taken if it is better for the tasks that still wait. */
void core_return_errand(struct core *core, struct errand *errand, int64_t now_us);

void errand_free(struct errand *errand);

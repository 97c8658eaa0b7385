/*
 * Min-min: give the task that can complete soonest to the machine where it does, and repeat.
 * Ties go to the lowest task; then to the machine with the lowest `tie`, then the lowest number.
 */
#pragma once

#include "base/alloc.h"

struct completion {
    int64_t time;
    uint64_t tie;
};

struct minmin_problem {
    size_t task_count;
    void *context;
    /* Each task numbers its own candidate machines from 0. */
    size_t (*machine_count)(void *context, size_t task);
    /* False if the machine cannot take the task. No assignment may make a time earlier. */
    bool (*completion)(void *context, size_t task, size_t machine, struct completion *out);
    void (*assign)(void *context, size_t task, size_t machine);
};

/* Where one task would complete soonest. False if no machine can take it. */
bool minmin_best(const struct minmin_problem *problem, size_t task, size_t *machine, int64_t *time);
/* False as soon as some task has no machine left; what was assigned until then stays so. */
bool minmin_solve(const struct minmin_problem *problem);

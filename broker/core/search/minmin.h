/*
 * Min-min: assign the task that can complete soonest to the machine where it does, and repeat.
 *
 * The caller divides the pairs of a task and a machine into lists, in whichever way lets it find a
 * list's best pair quickly. A scheduling pass has a list for each job, and a time matrix has one
 * for each machine. Ties go to the lowest task, and then to the lowest list.
 */
#pragma once

#include "base/alloc.h"

struct minmin_pair {
    double completion; /* when the task would be done on the machine */
    uint32_t task, machine;
};

struct minmin_problem {
    uint32_t task_count, list_count;
    void *context;
    /*
     * Finds the list's pair that completes soonest, among the tasks that are not assigned yet. Its
     * completion is INFINITY if the list has none. No assignment may make a list's best pair
     * better. Returns false if the problem has no solution any more.
     */
    bool (*best_pair)(void *context, uint32_t list, struct minmin_pair *out);
    void (*assign)(void *context, struct minmin_pair pair);
};

/* Returns false as soon as `best_pair` does. The assignments made until then are not undone. */
bool minmin_solve(const struct minmin_problem *problem);

#include "broker/core/schedule/minmin.h"

#include "base/tree.h"

struct unplaced_task {
    struct tree_node node;
    size_t task;
    int64_t least_time;
};

static int by_least_time(const struct tree_node *a, const struct tree_node *b)
{
    const struct unplaced_task *x = CONTAINER_OF(a, struct unplaced_task, node);
    const struct unplaced_task *y = CONTAINER_OF(b, struct unplaced_task, node);

    return x->least_time != y->least_time ? COMPARE(x->least_time, y->least_time)
                                          : COMPARE(x->task, y->task);
}

bool minmin_best(const struct minmin_problem *problem, size_t task, size_t *machine, int64_t *time)
{
    size_t count = problem->machine_count(problem->context, task);
    struct completion best = {0}, each;
    bool found = false;

    for (size_t i = 0; i < count; i++) {
        if (!problem->completion(problem->context, task, i, &each))
            continue;
        if (!found || each.time < best.time || (each.time == best.time && each.tie < best.tie)) {
            best = each;
            *machine = i;
            found = true;
        }
    }
    *time = best.time;
    return found;
}

/*
 * Times only grow, so a stale one is a lower bound. Only the task in front is worked out again,
 * and it wins if its time has not moved.
 */
bool minmin_solve(const struct minmin_problem *problem)
{
    struct unplaced_task *candidates = xcalloc(problem->task_count, sizeof(*candidates));
    struct tree line = {0};
    struct unplaced_task *front;

    for (size_t i = 0; i < problem->task_count; i++) {
        candidates[i] = (struct unplaced_task){.task = i, .least_time = INT64_MIN};
        tree_insert(&line, &candidates[i].node, by_least_time);
    }
    while ((front = TREE_ITEM(tree_first(&line), struct unplaced_task, node))) {
        size_t machine;
        int64_t time;

        if (!minmin_best(problem, front->task, &machine, &time))
            break;
        tree_remove(&line, &front->node);
        if (time == front->least_time) {
            problem->assign(problem->context, front->task, machine);
        } else {
            front->least_time = time;
            tree_insert(&line, &front->node, by_least_time);
        }
    }
    free(candidates);
    return front == NULL;
}

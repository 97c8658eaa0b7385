#include "broker/core/search/minmin.h"

#include <math.h>

/* A list, with what its best pair was when it was last asked. */
struct bound {
    double completion;
    uint32_t task, list;
};

static bool is_before(struct bound a, struct bound b)
{
    if (a.completion != b.completion)
        return a.completion < b.completion;
    return a.task != b.task ? a.task < b.task : a.list < b.list;
}

static void replace_top(struct bound *heap, size_t count, struct bound bound)
{
    size_t at = 0;

    for (size_t child; (child = 2 * at + 1) < count; at = child) {
        child += child + 1 < count && is_before(heap[child + 1], heap[child]);
        if (!is_before(heap[child], bound))
            break;
        heap[at] = heap[child];
    }
    heap[at] = bound;
}

/*
 * A list's best pair only gets worse, so an old answer is a lower bound. The lists are kept in a
 * heap by that bound, and only the top one is asked again. If its answer is the same, it wins.
 */
bool minmin_solve(const struct minmin_problem *problem)
{
    struct bound *heap = xcalloc(problem->list_count, sizeof(*heap));
    uint32_t unassigned = problem->task_count;
    struct minmin_pair pair;

    for (uint32_t list = 0; list < problem->list_count; list++)
        heap[list] = (struct bound){-INFINITY, 0, list};
    while (unassigned && problem->best_pair(problem->context, heap->list, &pair)) {
        if (pair.completion == heap->completion && pair.task == heap->task) {
            problem->assign(problem->context, pair);
            unassigned--;
        } else {
            replace_top(heap, problem->list_count,
                        (struct bound){pair.completion, pair.task, heap->list});
        }
    }
    free(heap);
    return !unassigned;
}

#include "broker/core/jobs/dependency_sets.h"

#include <utlist.h>

#include "base/clock.h"

static int dependencies_by_time(const struct tree_node *a, const struct tree_node *b)
{
    const struct dependency *x = CONTAINER_OF(a, struct dependency, in_delayed),
                            *y = CONTAINER_OF(b, struct dependency, in_delayed);

    return x->not_before_us != y->not_before_us ? COMPARE(x->not_before_us, y->not_before_us)
                                                : COMPARE(x->number, y->number);
}

/* The set's jobs are dealt with later, since that can free the set and trackers that are in use. */
void dependency_update(struct core *core, struct dependency *dependency, int64_t now_us)
{
    const struct tracker *tracker = dependency->tracker;
    int64_t not_before_us = tracker->last_start_us + dependency->delay_s * SECOND_US;
    bool is_delayed =
        tracker->state == DEPENDENCY_STATE_MET && dependency->delay_s && not_before_us > now_us;
    struct dependency_set *set = dependency->dependency_set;

    tree_remove(&core->delayed_dependencies, &dependency->in_delayed);
    dependency->not_before_us = is_delayed ? not_before_us : 0;
    if (is_delayed)
        tree_insert(&core->delayed_dependencies, &dependency->in_delayed, dependencies_by_time);
    set->counts[dependency->state]--;
    dependency->state = is_delayed ? DEPENDENCY_STATE_OPEN : tracker->state;
    set->counts[dependency->state]++;
    if (dependency->state == DEPENDENCY_STATE_NEVER ||
        (dependency->state == DEPENDENCY_STATE_BLOCKED && !set->counts[DEPENDENCY_STATE_NEVER]))
        set->cause_id = tracker->cause_id;
    if (!set->prev)
        DL_APPEND(core->changed_dependency_sets, set);
}

static void take_off_list(struct core *core, struct dependency_set *set)
{
    /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): it cannot see the list's invariant */
    DL_DELETE(core->changed_dependency_sets, set);
    set->prev = set->next = NULL;
}

void dependency_set_detach(struct core *core, struct job *job)
{
    struct dependency_set *set = job->dependency_set;

    job->submission->user->blocked -= job_is_blocked(job);
    job->dependency_set = NULL;
    if (!set || --set->references)
        return;
    for (struct dependency *dependency = set->dependencies;
         dependency < set->dependencies + set->dependency_count; dependency++) {
        tree_remove(&core->delayed_dependencies, &dependency->in_delayed);
        DL_DELETE(dependency->tracker->dependencies, dependency);
        if (!dependency->tracker->dependencies)
            tracker_release(core, dependency->tracker);
    }
    if (set->prev)
        take_off_list(core, set);
    free(set);
}

struct dependency_set *dependency_sets_take_changed(struct core *core)
{
    struct dependency_set *first = core->changed_dependency_sets;

    if (first)
        take_off_list(core, first);
    return first;
}

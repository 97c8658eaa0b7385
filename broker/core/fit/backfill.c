#include "broker/core/fit/backfill.h"

#include <utlist.h>

#include "base/clock.h"
#include "broker/core/fit/fit.h"
#include "broker/core/fit/headroom.h"
#include "broker/core/fit/node_filter.h"

#define HELD_NODE_FILL_US (3600 * SECOND_US)

struct earliest_start {
    struct gpu_group *group;
    int64_t start_us;      /* NEVER_US if no start can be promised */
    struct amount surplus; /* left over then; negative if jobs without a limit are in the way */
};

static struct amount growth_by(const struct fit_query *query, const struct node *node,
                               int64_t time_us)
{
    struct amount growth = {0};
    const struct allocation *allocation;

    DL_FOREACH (query->headroom ? node->allocations : NULL, allocation)
        if (run_is_over(allocation->run, query->now_us, time_us))
            growth = amount_plus(growth, headroom_growth(query, allocation));
    return growth;
}

/* Returns what the job could have in the group at `time_us`, if no other job starts until then. */
static struct amount free_at(const struct fit_query *query, const struct gpu_group *group,
                             int64_t time_us)
{
    struct amount available =
        amount_minus(gpu_group_free(group),
                     fit_must_leave(query, group, time_us, growth_by(query, group->node, time_us)));
    const struct allocation *allocation;

    DL_FOREACH (group->node->allocations, allocation)
        if (run_is_over(allocation->run, query->now_us, time_us))
            available = amount_plus(available, allocation_amount_in(allocation, group));
    return available;
}

static void try_start(const struct fit_query *query, struct earliest_start *earliest,
                      struct amount need, int64_t time_us)
{
    if (time_us < earliest->start_us &&
        amount_covers(free_at(query, earliest->group, time_us), need))
        earliest->start_us = time_us;
}

static struct earliest_start earliest_start_in(const struct fit_query *query,
                                               struct gpu_group *group, int64_t now_us)
{
    struct amount need = request_least(query->request, group);
    struct earliest_start earliest = {group, NEVER_US};
    const struct allocation *allocation;

    /* The job may fit already, if only another job's hold keeps it out. */
    try_start(query, &earliest, need, now_us);
    DL_FOREACH (group->node->allocations, allocation)
        try_start(query, &earliest, need, run_end_us(allocation->run, now_us));
    VEC_EACH (reserved, group->node->reservations)
        try_start(query, &earliest, need, MAX(reserved->reservation->end_us, now_us));
    earliest.surplus =
        amount_minus(free_at(query, group, MIN(earliest.start_us, NEVER_US - 1)), need);
    return earliest;
}

/*
 * Whether `a` is the better group to hold. What is in the way on a held node never grows, so the
 * hold moves only to a node that is nearer to fitting still, and the job starts eventually.
 */
static bool is_nearer(const struct earliest_start *a, const struct earliest_start *b)
{
    struct amount x = amount_least(a->surplus, (struct amount){0});
    struct amount y = amount_least(b->surplus, (struct amount){0});

    if (a->start_us != b->start_us)
        return a->start_us < b->start_us;
    if (x.milligpus != y.milligpus)
        return x.milligpus > y.milligpus;
    if (x.cpus != y.cpus)
        return x.cpus > y.cpus;
    return x.mem_mib != y.mem_mib ? x.mem_mib > y.mem_mib : a->group->node->id < b->group->node->id;
}

/*
 * Whether this group, and so every later one in `by_next_end`, must be worse than the best so far.
 */
static bool cannot_beat(const struct fit_query *query, const struct gpu_group *group,
                        const struct earliest_start *best)
{
    if (best->start_us != NEVER_US)
        return group->due_us >= best->start_us;
    return group->due_us == NEVER_US &&
           group->free_milligpus - query->request->wanted->gpus * WHOLE_GPU <
               MIN(best->surplus.milligpus, 0);
}

int64_t backfill_soonest_us(const struct fit_query *query, struct gpu_group *group)
{
    return earliest_start_in(query, group, query->now_us).start_us;
}

struct gpu_group *backfill_hold_for(const struct fit_query *query, int64_t now_us)
{
    struct earliest_start best = {0};

    VEC_EACH (candidate, query->request->candidates) {
        if (candidate->gpu_type->claimed || node_filter_denies_all(query, candidate))
            continue;
        TREE_EACH (group, &candidate->gpu_type->by_next_end, struct gpu_group, in_by_next_end) {
            if (best.group && cannot_beat(query, group, &best))
                break;
            if (!fit_can_wait_for(query, group))
                continue;

            struct earliest_start earliest = earliest_start_in(query, group, now_us);

            if (!best.group || is_nearer(&earliest, &best))
                best = earliest;
        }
    }
    if (best.group)
        best.group->hold = (struct backfill_hold){
            .active = true,
            .user = query->user,
            .until_us = best.start_us == NEVER_US ? now_us + HELD_NODE_FILL_US : best.start_us,
            .spare = amount_most(best.surplus, (struct amount){0}),
            .headroom = headroom_to_leave(
                query, best.group,
                growth_by(query, best.group->node, MIN(best.start_us, NEVER_US - 1))),
        };
    return best.group;
}

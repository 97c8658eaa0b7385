#include "broker/core/fit/fit.h"

#include "base/clock.h"
#include "broker/core/fit/forecast.h"
#include "broker/core/fit/headroom.h"
#include "broker/core/fit/lending.h"
#include "broker/core/fit/node_filter.h"
#include "broker/core/fit/reservations.h"
#include "broker/core/search/search.h"

bool fit_can_wait_for(const struct fit_query *query, const struct gpu_group *group)
{
    return group->node->open && node_filter(query, group) == OBSTACLE_NONE &&
           lending_gpus_left(query, group) >= query->request->wanted->gpus &&
           amount_covers(amount_minus(gpu_group_usable(group),
                                      amount_most(reservations_for_others_if_idle(query, group),
                                                  headroom_when_empty(query, group))),
                         request_least(query->request, group));
}

/* Whether the job, started in `group`, would still run when the hold on `held` falls due. */
static bool outlasts(const struct fit_query *query, const struct gpu_group *group,
                     const struct gpu_group *held)
{
    return held->hold.active && fit_query_expected_end_us(query, group) > held->hold.until_us;
}

/* Reserved GPUs are among the unused ones, so the two amounts overlap and are not added. */
struct amount fit_must_leave(const struct fit_query *query, const struct gpu_group *group,
                             int64_t start_us, struct amount growth)
{
    return amount_most(reservations_for_others(query, group, start_us),
                       headroom_to_leave(query, group, growth));
}

struct amount fit_free_amount(const struct fit_query *query, const struct gpu_group *group)
{
    return amount_minus(gpu_group_free(group),
                        fit_must_leave(query, group, query->now_us, (struct amount){0}));
}

/*
 * Returns what the job may take of a held node beyond the hold's time. Jobs with GPUs use up the
 * hold's headroom first, and any excess comes out of its spare amount.
 */
static struct amount spare_for(const struct fit_query *query, const struct backfill_hold *hold)
{
    return amount_plus(hold->spare, query->request->wanted->gpus
                                        ? hold->headroom
                                        : amount_least(hold->headroom, (struct amount){0}));
}

struct amount fit_room(const struct fit_query *query, const struct gpu_group *group)
{
    const struct node *node = group->node;
    struct amount room = fit_free_amount(query, group);

    room.milligpus = MIN(room.milligpus, lending_gpus_left(query, group) * WHOLE_GPU);
    if (group->gpu_type->claimed && query->rules && query->rules->backfill == BACKFILL_OFF)
        room = amount_least(room, reservations_own_unused(query, group, group->gpu_type->claimant));
    for (const struct gpu_group *other = node->groups; other < node->groups + node->gpu_group_count;
         other++) {
        struct amount spare = amount_plus(spare_for(query, &other->hold),
                                          reservations_own_unused(query, group, other->hold.user));

        /* A node's groups share its cores and memory, but not their GPUs. */
        if (other != group)
            spare.milligpus = room.milligpus;
        if (outlasts(query, group, other))
            room = amount_least(room, spare);
    }
    return room;
}

static bool fits_in(const struct fit_query *query, struct gpu_group *group,
                    struct allocation *allocation)
{
    struct amount room = fit_room(query, group);

    if (!amount_covers(room, request_least(query->request, group)) ||
        node_filter(query, group) != OBSTACLE_NONE)
        return false;
    *allocation = (struct allocation){group->node, group, headroom_size_job(query, group, room)};
    return true;
}

bool fit_now(const struct fit_query *query, const struct gpu_type *gpu_type,
             struct allocation *allocation)
{
    enum {
        MOST_COMPARED = 64
    };

    if (query->only_group)
        return query->only_group->gpu_type == gpu_type && query->only_group->node->open &&
               fits_in(query, query->only_group, allocation);

    int64_t least_cpus = MAX(query->request->wanted->cpus, 1), soonest_us = NEVER_US;
    bool by_spare = query->headroom == HEADROOM_ALL_GPUS && gpu_type->indexes_spare_cpus;
    struct gpu_group *group =
        by_spare ? gpu_type_seek_spare_cpus(gpu_type, least_cpus)
                 : gpu_type_seek(gpu_type, query->request->wanted->gpus * WHOLE_GPU, least_cpus);
    const struct candidate *candidate = group ? request_candidate(query->request, gpu_type) : NULL;
    bool ignores_run_times = query->rules && query->rules->placement->ignores_run_times;
    int to_compare = MOST_COMPARED;
    struct allocation each;

    if (!group || node_filter_denies_all(query, candidate))
        return false;
    while (group && to_compare) {
        if (group->free_cpus < least_cpus) {
            group = gpu_type_seek(gpu_type, group->free_milligpus, least_cpus);
            continue;
        }

        if (fits_in(query, group, &each)) {
            int64_t time_us = ignores_run_times ? group->node->id
                                                : forecast_delay_us(query, candidate, group->node);
            bool may_be_improved = ignores_run_times || query->request->reach->manifest_bytes ||
                                   group->node->condition->overload_percent;

            if (time_us < soonest_us)
                *allocation = each;
            soonest_us = MIN(soonest_us, time_us);
            to_compare = time_us && may_be_improved ? to_compare - 1 : 0;
        }
        group = by_spare ? TREE_ITEM(tree_next(&group->in_by_spare_cpus), struct gpu_group,
                                     in_by_spare_cpus)
                         : TREE_ITEM(tree_next(&group->in_open), struct gpu_group, in_open);
    }
    return soonest_us != NEVER_US;
}

/*
 * Subtracts the allocation from what is free and from the holds that the job outlasts, or adds it
 * back. What the job takes of its own user's reservation costs a hold nothing.
 */
static void adjust_free(const struct fit_query *query, const struct allocation *allocation,
                        struct amount (*apply)(struct amount, struct amount))
{
    struct node *node = allocation->node;

    gpu_group_take(allocation->group,
                   amount_minus((struct amount){0}, apply((struct amount){0}, allocation->amount)));
    for (struct gpu_group *other = node->groups; other < node->groups + node->gpu_group_count;
         other++) {
        if (!outlasts(query, allocation->group, other))
            continue;

        struct amount used = amount_minus(
            allocation->amount,
            amount_least(allocation->amount,
                         reservations_own_unused(query, allocation->group, other->hold.user)));

        struct amount *source =
            allocation->amount.milligpus ? &other->hold.headroom : &other->hold.spare;

        used.milligpus *= other == allocation->group;
        *source = apply(*source, used);
    }
}

void allocation_take(const struct fit_query *query, const struct allocation *allocation)
{
    adjust_free(query, allocation, amount_minus);
}

void allocation_return(const struct fit_query *query, const struct allocation *allocation)
{
    adjust_free(query, allocation, amount_plus);
}

static bool fit_ever_in(const struct fit_query *query, const struct gpu_type *gpu_type,
                        bool as_it_is_now)
{
    if (node_filter_denies_all(query, request_candidate(query->request, gpu_type)))
        return false;
    TREE_EACH (group, &gpu_type->groups, struct gpu_group, in_gpu_type)
        if (as_it_is_now ? fit_can_wait_for(query, group)
                         : node_filter(query, group) == OBSTACLE_NONE)
            return true;
    return false;
}

bool fit_ever(const struct fit_query *query, bool as_it_is_now)
{
    VEC_EACH (candidate, query->request->candidates)
        if (fit_ever_in(query, candidate->gpu_type, as_it_is_now))
            return true;
    return false;
}

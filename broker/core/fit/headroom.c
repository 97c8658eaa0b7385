#include "broker/core/fit/headroom.h"

#include <utlist.h>

#include "broker/core/model/node_headroom.h"

static struct amount gpu_group_allocated(const struct gpu_group *group)
{
    return amount_minus(gpu_group_usable(group), gpu_group_free(group));
}

static struct amount on_empty_node(const struct fit_query *query, const struct gpu_group *group)
{
    const struct node *node = group->node;

    if (query->headroom == HEADROOM_NONE || node->gpu_group_count == 1)
        return (struct amount){0};

    struct amount all = headroom_for_gpus(node, gpu_group_usable);

    if (query->headroom == HEADROOM_ALL_GPUS)
        return all;

    struct amount beside =
        amount_minus(gpu_group_total(group), request_least(query->request, group));
    struct amount left = amount_least(all, node->groups[1].headroom);

    if (!amount_covers(beside, headroom_in_whole_units(left)))
        return (struct amount){0};
    /*
     * With so few cores, several such jobs would fit, and each after the first would make a GPU
     * unusable.
     */
    if (node->inventory->cpus < 2 * node->inventory->n_gpus)
        left.cpus = MIN(all.cpus, beside.cpus * THOUSAND);
    return left;
}

struct amount headroom_when_empty(const struct fit_query *query, const struct gpu_group *group)
{
    return headroom_in_whole_units(on_empty_node(query, group));
}

struct amount headroom_growth(const struct fit_query *query, const struct allocation *allocation)
{
    if (query->headroom == HEADROOM_NONE || !allocation->amount.milligpus)
        return (struct amount){0};
    return amount_plus(headroom_of(allocation->group, allocation->amount.milligpus),
                       headroom_taken_by_overtaker(query->waits_since_us, allocation));
}

struct amount headroom_to_leave(const struct fit_query *query, const struct gpu_group *group,
                                struct amount growth)
{
    struct amount left = on_empty_node(query, group);
    const struct allocation *allocation;

    if (!left.cpus)
        return (struct amount){0};
    left = amount_minus(amount_plus(left, growth),
                        headroom_for_gpus(group->node, gpu_group_allocated));
    DL_FOREACH (group->node->allocations, allocation)
        left = amount_minus(left, headroom_taken_by_overtaker(query->waits_since_us, allocation));
    return headroom_in_whole_units(left);
}

static bool is_held_beside_headroom(const struct node *node)
{
    for (const struct gpu_group *group = node->groups; group < node->groups + node->gpu_group_count;
         group++)
        if (group->hold.active && group->hold.headroom.cpus > 0)
            return true;
    return false;
}

struct amount headroom_size_job(const struct fit_query *query, const struct gpu_group *group,
                                struct amount room)
{
    struct amount least = request_least(query->request, group);

    if (least.milligpus && is_held_beside_headroom(group->node))
        return least;
    if (least.milligpus)
        room = amount_minus(room, headroom_in_whole_units(
                                      amount_minus(headroom_for_gpus(group->node, gpu_group_free),
                                                   headroom_of(group, least.milligpus))));
    return amount_most(amount_least(room, request_full(query->request, group)), least);
}

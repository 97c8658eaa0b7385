#include "broker/core/fit/headroom.h"

#include <utlist.h>

enum {
    THOUSAND = 1000
};

static struct amount times(struct amount amount, int64_t factor)
{
    return (struct amount){0, amount.cpus * factor, amount.mem_mib * factor};
}

static struct amount in_whole_units(struct amount thousandths)
{
    return (struct amount){0, MAX(thousandths.cpus, 0) / THOUSAND,
                           MAX(thousandths.mem_mib, 0) / THOUSAND};
}

static int64_t half_share(int64_t node_has, int64_t partition_default, const struct node *node)
{
    int64_t share = howmany(node_has * THOUSAND, (int64_t)node->inventory->n_gpus);

    if (partition_default)
        share = MIN(share, partition_default * THOUSAND);
    return MAX(howmany(share, 2), THOUSAND);
}

/* This follows request_least. */
struct amount headroom_for_one_gpu(const struct gpu_group *group, const struct rules *rules)
{
    const struct partition *first = gpu_type_first_partition(group->gpu_type, rules);
    struct amount total = gpu_group_total(group);

    return (struct amount){0, half_share(total.cpus, first->cpus_per_gpu, group->node),
                           half_share(total.mem_mib, (int64_t)first->mem_per_gpu_mib, group->node)};
}

/* The sum over the node's GPUs, of which `counted` says how many in each bank. */
static struct amount for_gpus(const struct node *node,
                              struct amount (*counted)(const struct gpu_group *group))
{
    struct amount sum = {0};

    for (const struct gpu_group *group = node->groups + 1;
         group < node->groups + node->gpu_group_count; group++)
        sum = amount_plus(sum, times(group->headroom, counted(group).gpus));
    return sum;
}

static struct amount gpu_group_allocated(const struct gpu_group *group)
{
    return amount_minus(gpu_group_usable(group), gpu_group_free(group));
}

static struct amount on_empty_node(const struct fit_query *query, const struct gpu_group *group)
{
    const struct node *node = group->node;

    if (query->headroom == HEADROOM_NONE || node->gpu_group_count == 1)
        return (struct amount){0};

    struct amount all = for_gpus(node, gpu_group_usable);

    if (query->headroom == HEADROOM_ALL_GPUS)
        return all;

    struct amount beside =
        amount_minus(gpu_group_total(group), request_least(query->request, group));
    struct amount left = amount_least(all, node->groups[1].headroom);

    if (!amount_covers(beside, in_whole_units(left)))
        return (struct amount){0};
    /* Here several such jobs would fit, and each further one would make a GPU unusable. */
    if (node->inventory->cpus < 2 * node->inventory->n_gpus)
        left.cpus = MIN(all.cpus, beside.cpus * THOUSAND);
    return left;
}

struct amount headroom_when_empty(const struct fit_query *query, const struct gpu_group *group)
{
    return in_whole_units(on_empty_node(query, group));
}

/*
 * What a job with GPUs has taken beyond their headroom, if it has started since then. Default
 * sizes never come out of other GPUs' headroom, so only those that it asked for count.
 */
static struct amount taken_by_overtaker(int64_t since_us, const struct run *run)
{
    if (!run->held.gpus || run->record->started_us < since_us)
        return (struct amount){0};

    const Resources *wanted = run->job->request->wanted;
    struct amount beyond =
        amount_minus(times(run->held, THOUSAND), times(run->group->headroom, run->held.gpus));

    return (struct amount){0, wanted->cpus || wanted->all_cpus ? MAX(beyond.cpus, 0) : 0,
                           wanted->mem_mib || wanted->all_mem ? MAX(beyond.mem_mib, 0) : 0};
}

struct amount headroom_growth(const struct fit_query *query, const struct run *run)
{
    if (query->headroom == HEADROOM_NONE || !run->held.gpus)
        return (struct amount){0};
    return amount_plus(times(run->group->headroom, run->held.gpus),
                       taken_by_overtaker(query->waits_since_us, run));
}

struct amount headroom_to_leave(const struct fit_query *query, const struct gpu_group *group,
                                struct amount growth)
{
    struct amount left = on_empty_node(query, group);
    const struct run *run;

    if (!left.cpus)
        return (struct amount){0};
    left = amount_minus(amount_plus(left, growth), for_gpus(group->node, gpu_group_allocated));
    DL_FOREACH (group->node->runs, run)
        left = amount_minus(left, taken_by_overtaker(query->waits_since_us, run));
    return in_whole_units(left);
}

int64_t headroom_least_cpus(const struct node *node)
{
    struct amount left = for_gpus(node, gpu_group_free);
    const struct run *run;

    DL_FOREACH (left.cpus > 0 ? node->runs : NULL, run)
        left = amount_minus(left, taken_by_overtaker(INT64_MIN, run));
    return in_whole_units(left).cpus;
}

enum headroom headroom_choose(const struct cluster *cluster, struct resource_request *request,
                              struct fit_query query)
{
    if (request->wanted->gpus)
        return HEADROOM_NONE;
    /* A search that finds nothing visits every node, so its result is kept. */
    if (request->headroom_version != cluster->nodes_version) {
        request->headroom_version = cluster->nodes_version;
        request->fits_beside_headroom =
            fit_ever(&(struct fit_query){request, .headroom = HEADROOM_ALL_GPUS}, true);
    }
    query.headroom = HEADROOM_ALL_GPUS;
    return request->fits_beside_headroom && fit_ever(&query, true) ? HEADROOM_ALL_GPUS
                                                                   : HEADROOM_ONE_GPU;
}

static bool is_reserved_beside_headroom(const struct node *node)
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

    if (least.gpus && is_reserved_beside_headroom(group->node))
        return least;
    if (least.gpus)
        room = amount_minus(room, in_whole_units(amount_minus(for_gpus(group->node, gpu_group_free),
                                                              times(group->headroom, least.gpus))));
    return amount_most(amount_least(room, request_full(query->request, group)), least);
}

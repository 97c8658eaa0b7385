#include "broker/core/model/node_headroom.h"

#include <utlist.h>

#include "broker/core/model/job.h"

struct amount headroom_of(const struct gpu_group *group, int64_t milligpus)
{
    return (struct amount){0, group->headroom.cpus * milligpus / WHOLE_GPU,
                           group->headroom.mem_mib * milligpus / WHOLE_GPU};
}

struct amount headroom_in_whole_units(struct amount thousandths)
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

/* This must agree with request_least, which lets a default job start with half its share. */
struct amount headroom_for_one_gpu(const struct gpu_group *group)
{
    const struct partition *first = gpu_type_first_partition(group->gpu_type);
    struct amount total = gpu_group_total(group);

    return (struct amount){0, half_share(total.cpus, first->cpus_per_gpu, group->node),
                           half_share(total.mem_mib, (int64_t)first->mem_per_gpu_mib, group->node)};
}

struct amount headroom_for_gpus(const struct node *node,
                                struct amount (*counted)(const struct gpu_group *group))
{
    struct amount sum = {0};

    for (const struct gpu_group *group = node->groups + 1;
         group < node->groups + node->gpu_group_count; group++)
        sum = amount_plus(sum, headroom_of(group, counted(group).milligpus));
    return sum;
}

struct amount headroom_taken_by_overtaker(int64_t since_us, const struct allocation *allocation)
{
    const struct run *run = allocation->run;

    if (!allocation->amount.milligpus || run->record->started_us < since_us)
        return (struct amount){0};

    const Resources *wanted = run->job->request->wanted;
    struct amount taken = {0, allocation->amount.cpus * THOUSAND,
                           allocation->amount.mem_mib * THOUSAND};
    struct amount beyond =
        amount_minus(taken, headroom_of(allocation->group, allocation->amount.milligpus));

    return (struct amount){0, wanted->cpus || wanted->all_cpus ? MAX(beyond.cpus, 0) : 0,
                           wanted->mem_mib || wanted->all_mem ? MAX(beyond.mem_mib, 0) : 0};
}

int64_t headroom_least_cpus(const struct node *node)
{
    struct amount left = headroom_for_gpus(node, gpu_group_free);
    const struct allocation *allocation;

    DL_FOREACH (left.cpus > 0 ? node->allocations : NULL, allocation)
        left = amount_minus(left, headroom_taken_by_overtaker(INT64_MIN, allocation));
    return headroom_in_whole_units(left).cpus;
}

/* Reads what nodes and their groups have, and what is free on them. */
#include <string.h>

#include "broker/core/model/cluster.h"

const struct partition *gpu_type_first_partition(const struct gpu_type *gpu_type)
{
    static const struct partition none = {"", "", ""};

    return gpu_type->partitions
               ? &gpu_type->site->rules->partitions.items[__builtin_ctzll(gpu_type->partitions)]
               : &none;
}

struct amount gpu_group_total(const struct gpu_group *group)
{
    const Inventory *inventory = group->node->inventory;

    return (struct amount){group->milligpus, inventory->cpus, (int64_t)inventory->mem_mib};
}

struct amount gpu_group_usable(const struct gpu_group *group)
{
    return amount_minus(gpu_group_total(group), (struct amount){group->foreign_milligpus});
}

struct amount gpu_group_free(const struct gpu_group *group)
{
    return (struct amount){group->free_milligpus, group->node->free_cpus,
                           group->node->free_mem_mib};
}

struct device *node_device(const struct node *node, const char *uuid)
{
    for (size_t i = 0; i < node->inventory->n_gpus; i++)
        if (strcmp(node->devices[i].gpu->uuid, uuid) == 0)
            return &node->devices[i];
    return NULL;
}

int64_t node_free_gpus(const struct node *node)
{
    int64_t count = 0;

    for (size_t i = 0; i < node->gpu_group_count; i++)
        count += node->groups[i].free_milligpus;
    return whole_gpus(count);
}

struct gpu_group *node_group(const struct node *node, const struct gpu_type *gpu_type)
{
    for (size_t i = 0; i < node->gpu_group_count; i++)
        if (node->groups[i].gpu_type == gpu_type)
            return &node->groups[i];
    return NULL;
}

bool device_is_unused(const struct device *device)
{
    return device->group && !device->used_milligpus && !device->foreign;
}

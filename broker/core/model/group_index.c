#include "broker/core/model/group_index.h"

#include <utlist.h>

#include "base/clock.h"
#include "broker/core/model/node_headroom.h"
#include "broker/core/model/run.h"

static int gpu_groups_by_free(const struct tree_node *a, const struct tree_node *b)
{
    const struct gpu_group *x = CONTAINER_OF(a, struct gpu_group, in_open);
    const struct gpu_group *y = CONTAINER_OF(b, struct gpu_group, in_open);

    if (x->free_milligpus != y->free_milligpus)
        return COMPARE(x->free_milligpus, y->free_milligpus);
    if (x->free_cpus != y->free_cpus)
        return COMPARE(x->free_cpus, y->free_cpus);
    return COMPARE(x->node->id, y->node->id);
}

static int gpu_groups_by_due(const struct tree_node *a, const struct tree_node *b)
{
    const struct gpu_group *x = CONTAINER_OF(a, struct gpu_group, in_by_next_end);
    const struct gpu_group *y = CONTAINER_OF(b, struct gpu_group, in_by_next_end);

    return x->due_us != y->due_us ? COMPARE(x->due_us, y->due_us)
                                  : gpu_groups_by_free(&y->in_open, &x->in_open);
}

static int gpu_groups_by_spare(const struct tree_node *a, const struct tree_node *b)
{
    const struct gpu_group *x = CONTAINER_OF(a, struct gpu_group, in_by_spare_cpus);
    const struct gpu_group *y = CONTAINER_OF(b, struct gpu_group, in_by_spare_cpus);

    return x->spare_cpus != y->spare_cpus ? COMPARE(x->spare_cpus, y->spare_cpus)
                                          : COMPARE(x->node->id, y->node->id);
}

struct gpu_group *gpu_type_seek(const struct gpu_type *gpu_type, int64_t free_milligpus,
                                int64_t free_cpus)
{
    struct node lowest = {0};
    struct gpu_group probe = {
        .node = &lowest, .free_milligpus = free_milligpus, .free_cpus = free_cpus};

    return TREE_ITEM(tree_seek(&gpu_type->open, &probe.in_open, gpu_groups_by_free),
                     struct gpu_group, in_open);
}

struct gpu_group *gpu_type_seek_spare_cpus(const struct gpu_type *gpu_type, int64_t spare_cpus)
{
    struct node lowest = {0};
    struct gpu_group probe = {.node = &lowest, .spare_cpus = spare_cpus};

    return TREE_ITEM(
        tree_seek(&gpu_type->by_spare_cpus, &probe.in_by_spare_cpus, gpu_groups_by_spare),
        struct gpu_group, in_by_spare_cpus);
}

void gpu_group_unindex(struct gpu_group *group)
{
    tree_remove(&group->gpu_type->open, &group->in_open);
    tree_remove(&group->gpu_type->by_next_end, &group->in_by_next_end);
    tree_remove(&group->gpu_type->by_spare_cpus, &group->in_by_spare_cpus);
}

void node_reindex(struct node *node)
{
    int64_t due_us = NEVER_US;
    const struct allocation *allocation;

    DL_FOREACH (node->allocations, allocation)
        due_us = MIN(due_us, allocation->run->expected_end_us);
    for (struct gpu_group *group = node->groups; group < node->groups + node->gpu_group_count;
         group++) {
        gpu_group_unindex(group);
        group->free_cpus = node->free_cpus;
        group->due_us = due_us;
        if (node->open) {
            tree_insert(&group->gpu_type->open, &group->in_open, gpu_groups_by_free);
            tree_insert(&group->gpu_type->by_next_end, &group->in_by_next_end, gpu_groups_by_due);
        }
        if (node->open && group->gpu_type->indexes_spare_cpus) {
            group->spare_cpus = node->free_cpus - headroom_least_cpus(node);
            tree_insert(&group->gpu_type->by_spare_cpus, &group->in_by_spare_cpus,
                        gpu_groups_by_spare);
        }
    }
}

void gpu_type_index_spare_cpus(struct gpu_type *gpu_type)
{
    if (gpu_type->indexes_spare_cpus || gpu_type->kind != GPU_TYPE_GPU_HOSTS)
        return;
    gpu_type->indexes_spare_cpus = true;
    TREE_EACH (group, &gpu_type->groups, struct gpu_group, in_gpu_type)
        node_reindex(group->node);
}

void gpu_group_take(struct gpu_group *group, struct amount amount)
{
    group->free_milligpus -= amount.milligpus;
    group->node->free_cpus -= amount.cpus;
    group->node->free_mem_mib -= amount.mem_mib;
    node_reindex(group->node);
}

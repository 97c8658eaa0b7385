/* What is free in a bank, as runs come and go. cluster.c makes the banks. */
#include "broker/core/model/cluster.h"

#include <assert.h>
#include <string.h>
#include <utlist.h>

#include "base/clock.h"
#include "broker/core/fit/headroom.h"

struct amount amount_plus(struct amount a, struct amount b)
{
    return (struct amount){a.gpus + b.gpus, a.cpus + b.cpus, a.mem_mib + b.mem_mib};
}

struct amount amount_minus(struct amount a, struct amount b)
{
    return (struct amount){a.gpus - b.gpus, a.cpus - b.cpus, a.mem_mib - b.mem_mib};
}

struct amount amount_least(struct amount a, struct amount b)
{
    return (struct amount){MIN(a.gpus, b.gpus), MIN(a.cpus, b.cpus), MIN(a.mem_mib, b.mem_mib)};
}

struct amount amount_most(struct amount a, struct amount b)
{
    return (struct amount){MAX(a.gpus, b.gpus), MAX(a.cpus, b.cpus), MAX(a.mem_mib, b.mem_mib)};
}

bool amount_covers(struct amount have, struct amount need)
{
    return have.gpus >= need.gpus && have.cpus >= need.cpus && have.mem_mib >= need.mem_mib;
}

static int gpu_groups_by_free(const struct tree_node *a, const struct tree_node *b)
{
    const struct gpu_group *x = CONTAINER_OF(a, struct gpu_group, in_open);
    const struct gpu_group *y = CONTAINER_OF(b, struct gpu_group, in_open);

    if (x->free_gpus != y->free_gpus)
        return COMPARE(x->free_gpus, y->free_gpus);
    if (x->free_cpus != y->free_cpus)
        return COMPARE(x->free_cpus, y->free_cpus);
    return COMPARE(x->node->id, y->node->id);
}

static int gpu_groups_by_due(const struct tree_node *a, const struct tree_node *b)
{
    const struct gpu_group *x = CONTAINER_OF(a, struct gpu_group, in_due);
    const struct gpu_group *y = CONTAINER_OF(b, struct gpu_group, in_due);

    return x->due_us != y->due_us ? COMPARE(x->due_us, y->due_us)
                                  : gpu_groups_by_free(&y->in_open, &x->in_open);
}

static int gpu_groups_by_spare(const struct tree_node *a, const struct tree_node *b)
{
    const struct gpu_group *x = CONTAINER_OF(a, struct gpu_group, in_roomy);
    const struct gpu_group *y = CONTAINER_OF(b, struct gpu_group, in_roomy);

    return x->spare_cpus != y->spare_cpus ? COMPARE(x->spare_cpus, y->spare_cpus)
                                          : COMPARE(x->node->id, y->node->id);
}

struct gpu_group *gpu_type_seek_roomy(const struct gpu_type *gpu_type, int64_t spare_cpus)
{
    struct node lowest = {0};
    struct gpu_group probe = {.node = &lowest, .spare_cpus = spare_cpus};

    return TREE_ITEM(tree_seek(&gpu_type->roomy, &probe.in_roomy, gpu_groups_by_spare),
                     struct gpu_group, in_roomy);
}

struct gpu_group *gpu_type_seek(const struct gpu_type *gpu_type, int64_t free_gpus,
                                int64_t free_cpus)
{
    struct node lowest = {0};
    struct gpu_group probe = {.node = &lowest, .free_gpus = free_gpus, .free_cpus = free_cpus};

    return TREE_ITEM(tree_seek(&gpu_type->open, &probe.in_open, gpu_groups_by_free),
                     struct gpu_group, in_open);
}

const struct partition *gpu_type_first_partition(const struct gpu_type *gpu_type,
                                                 const struct rules *rules)
{
    static const struct partition none = {"", "", ""};

    return gpu_type->partitions ? &rules->partitions.items[__builtin_ctzll(gpu_type->partitions)]
                                : &none;
}

void gpu_group_unfile(struct gpu_group *group)
{
    tree_remove(&group->gpu_type->open, &group->in_open);
    tree_remove(&group->gpu_type->due, &group->in_due);
    tree_remove(&group->gpu_type->roomy, &group->in_roomy);
}

void node_refile(struct node *node)
{
    int64_t due_us = NEVER_US;
    const struct run *run;

    DL_FOREACH (node->runs, run)
        due_us = MIN(due_us, run->expected_end_us);
    for (struct gpu_group *group = node->groups; group < node->groups + node->gpu_group_count;
         group++) {
        gpu_group_unfile(group);
        group->free_cpus = node->free_cpus;
        group->due_us = due_us;
        if (node->open) {
            tree_insert(&group->gpu_type->open, &group->in_open, gpu_groups_by_free);
            tree_insert(&group->gpu_type->due, &group->in_due, gpu_groups_by_due);
        }
        if (node->open && group->gpu_type->keeps_roomy) {
            group->spare_cpus = node->free_cpus - headroom_least_cpus(node);
            tree_insert(&group->gpu_type->roomy, &group->in_roomy, gpu_groups_by_spare);
        }
    }
}

void gpu_type_keep_roomy(struct gpu_type *gpu_type)
{
    if (gpu_type->keeps_roomy || gpu_type->kind != GPU_TYPE_GPU_HOSTS)
        return;
    gpu_type->keeps_roomy = true;
    TREE_EACH (group, &gpu_type->groups, struct gpu_group, in_gpu_type)
        node_refile(group->node);
}

struct amount gpu_group_total(const struct gpu_group *group)
{
    const Inventory *inventory = group->node->inventory;

    return (struct amount){group->gpus, inventory->cpus, (int64_t)inventory->mem_mib};
}

struct amount gpu_group_usable(const struct gpu_group *group)
{
    return amount_minus(gpu_group_total(group), (struct amount){group->foreign_gpus});
}

struct amount gpu_group_free(const struct gpu_group *group)
{
    return (struct amount){group->free_gpus, group->node->free_cpus, group->node->free_mem_mib};
}

void gpu_group_take(struct gpu_group *group, struct amount amount)
{
    group->free_gpus -= amount.gpus;
    group->node->free_cpus -= amount.cpus;
    group->node->free_mem_mib -= amount.mem_mib;
    node_refile(group->node);
}

struct amount run_holds_in(const struct run *run, const struct gpu_group *group)
{
    return (struct amount){run->group == group ? run->held.gpus : 0, run->held.cpus,
                           run->held.mem_mib};
}

int64_t run_end_us(const struct run *run, int64_t now_us)
{
    return MAX(run->expected_end_us > now_us ? run->expected_end_us : run->limit_us, now_us + 1);
}

bool run_is_over(const struct run *run, int64_t now_us, int64_t time_us)
{
    return run_end_us(run, now_us) <= time_us;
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
        count += node->groups[i].free_gpus;
    return count;
}

void node_attach(struct node *node, struct run *run)
{
    run->node = node;
    run->group = &node->groups[0];
    run->held = (struct amount){0, run->record->cpus, (int64_t)run->record->mem_mib};
    for (size_t i = 0; i < run->record->n_gpu_uuids; i++) {
        struct device *device = node_device(node, run->record->gpu_uuids[i]);

        if (!device || !device->group)
            continue;
        assert(!device->run);
        device->run = run;
        device->group->free_gpus -= !device->foreign;
        run->group = device->group;
        run->held.gpus += !device->foreign;
    }
    DL_APPEND(node->runs, run);
    gpu_group_take(run->group, (struct amount){0, run->held.cpus, run->held.mem_mib});
}

void node_detach(struct run *run)
{
    struct node *node = run->node;

    for (size_t i = 0; i < node->inventory->n_gpus; i++) {
        if (node->devices[i].run == run) {
            node->devices[i].run = NULL;
            node->devices[i].group->free_gpus += !node->devices[i].foreign;
        }
    }
    DL_DELETE(node->runs, run);
    gpu_group_take(run->group, (struct amount){0, -run->held.cpus, -run->held.mem_mib});
}

struct gpu_group *node_group(const struct node *node, const struct gpu_type *gpu_type)
{
    for (size_t i = 0; i < node->gpu_group_count; i++)
        if (node->groups[i].gpu_type == gpu_type)
            return &node->groups[i];
    return NULL;
}

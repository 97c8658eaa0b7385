#include "broker/core/model/cluster.h"

#include <string.h>
#include <utlist.h>

#include "broker/core/model/group_index.h"
#include "broker/core/model/node_headroom.h"
#include "broker/core/model/run.h"
#include "proto/model/codec.h"

static int nodes_by_id(const struct tree_node *a, const struct tree_node *b)
{
    return COMPARE(CONTAINER_OF(a, struct node, in_cluster)->id,
                   CONTAINER_OF(b, struct node, in_cluster)->id);
}

static int gpu_groups_by_node(const struct tree_node *a, const struct tree_node *b)
{
    return COMPARE(CONTAINER_OF(a, struct gpu_group, in_gpu_type)->node->id,
                   CONTAINER_OF(b, struct gpu_group, in_gpu_type)->node->id);
}

struct node *cluster_node(const struct cluster *cluster, uint32_t id)
{
    struct node probe = {.id = id};
    struct node *found = TREE_ITEM(tree_seek(&cluster->nodes, &probe.in_cluster, nodes_by_id),
                                   struct node, in_cluster);

    return found && found->id == id ? found : NULL;
}

/* Types are never freed, so one that a change of partitions has left empty is used again. */
static struct gpu_type *find_or_add_type(struct cluster *cluster, const struct gpu_type *like)
{
    struct gpu_type *unused = NULL;

    VEC_EACH (each, cluster->gpu_types) {
        if ((*each)->kind != like->kind || (*each)->site != like->site ||
            (*each)->nominal_mib != like->nominal_mib ||
            strcmp((*each)->model.words, like->model.words) != 0)
            continue;
        if ((*each)->partitions == like->partitions)
            return *each;
        if (!tree_size(&(*each)->groups))
            unused = *each;
    }
    if (unused) {
        unused->partitions = like->partitions;
        return unused;
    }

    struct gpu_type *gpu_type = xcalloc(1, sizeof(*gpu_type));

    *gpu_type = *like;
    gpu_type->speed = rules_speed(cluster->rules, gpu_type->model.words);
    gpu_type->number = (uint32_t)cluster->gpu_types.len;
    VEC_PUSH(cluster->gpu_types, gpu_type);
    return gpu_type;
}

bool gpu_type_has_hardware(const struct gpu_type *gpu_type)
{
    TREE_EACH (group, &gpu_type->groups, struct gpu_group, in_gpu_type)
        if (group->node->inventory->cpus)
            return true;
    return false;
}

void cluster_find_types(const struct cluster *cluster, const char *model, uint64_t min_mem_mib,
                        void (*visit)(void *context, const char *model, uint64_t nominal_mib),
                        void *context)
{
    VEC_EACH (gpu_type, cluster->gpu_types) {
        bool is_first_of_its_model = (*gpu_type)->kind == GPU_TYPE_GPUS;

        for (struct gpu_type *const *other = cluster->gpu_types.items; other < gpu_type; other++)
            is_first_of_its_model &= (*other)->nominal_mib != (*gpu_type)->nominal_mib ||
                                     strcmp((*other)->model.words, (*gpu_type)->model.words) != 0;
        if (is_first_of_its_model &&
            gpu_advertised_mib((*gpu_type)->model.words, (*gpu_type)->nominal_mib) >= min_mem_mib &&
            gpu_model_matches(model, (*gpu_type)->model.words))
            visit(context, (*gpu_type)->model.words, (*gpu_type)->nominal_mib);
    }
}

static struct gpu_group *find_or_add_group(struct cluster *cluster, struct node *node,
                                           struct gpu_type *gpu_type)
{
    struct gpu_group *group = node_group(node, gpu_type);

    if (group)
        return group;
    group = &node->groups[node->gpu_group_count++];

    *group = (struct gpu_group){.node = node, .gpu_type = gpu_type};
    cluster->types_version += tree_size(&gpu_type->groups) == 0;
    tree_insert(&gpu_type->groups, &group->in_gpu_type, gpu_groups_by_node);
    return group;
}

static const GpuCondition *condition_of(const struct node *node, size_t device)
{
    const Condition *all = node->condition;

    /* A worker lists the conditions in its inventory's order, so the first try is mostly right. */
    for (size_t tries = 0; tries < all->n_gpus; tries++) {
        const GpuCondition *each = all->gpus[(device + tries) % all->n_gpus];

        if (strcmp(each->uuid, node->devices[device].gpu->uuid) == 0)
            return each;
    }
    return NULL;
}

static bool is_foreign(const struct device *device)
{
    return device->condition && device->condition->n_foreign;
}

static void count_in_partitions(const struct node *node, int64_t sign)
{
    for (int i = 0; i < MOST_PARTITIONS && node->gpu_group_count; i++) {
        if (node->groups[0].gpu_type->partitions >> i & 1)
            node->site->partition_totals[i].cpus += sign * node->inventory->cpus;
        for (size_t gpu = 0; gpu < node->inventory->n_gpus; gpu++)
            if (node->devices[gpu].partitions >> i & 1)
                node->site->partition_totals[i].milligpus += sign * WHOLE_GPU;
    }
}

/* Returns the type of the node's group without GPUs, which is in every partition of the node. */
static struct gpu_type *host_gpu_type(struct cluster *cluster, const struct node *node)
{
    const Inventory *inventory = node->inventory;
    struct gpu_type like = {inventory->n_gpus ? GPU_TYPE_GPU_HOSTS : GPU_TYPE_CPU_NODES,
                            rules_partitions_of(node->site->rules, node->name, NULL),
                            .site = node->site};

    for (size_t i = 0; i < inventory->n_gpus; i++)
        like.partitions |=
            rules_partitions_of(node->site->rules, node->name, inventory->gpus[i]->model);
    return find_or_add_type(cluster, &like);
}

static void node_build(struct cluster *cluster, struct node *node, const Inventory *inventory)
{
    node->inventory = codec_clone(&node->arena, inventory);
    node->devices = ARENA_ARRAY(&node->arena, struct device, inventory->n_gpus);
    node->groups = ARENA_ARRAY(&node->arena, struct gpu_group, inventory->n_gpus + 1);
    node->free_cpus = inventory->cpus;
    node->free_mem_mib = (int64_t)inventory->mem_mib;
    find_or_add_group(cluster, node, host_gpu_type(cluster, node));
    for (size_t i = 0; i < inventory->n_gpus; i++) {
        struct device *device = &node->devices[i];
        const Gpu *gpu = device->gpu = node->inventory->gpus[i];

        device->condition = condition_of(node, i);
        device->foreign = is_foreign(device);
        device->partitions = rules_partitions_of(node->site->rules, node->name, gpu->model);
        if (gpu->faulty)
            continue;
        device->group = find_or_add_group(
            cluster, node,
            find_or_add_type(cluster,
                             &(struct gpu_type){GPU_TYPE_GPUS, device->partitions,
                                                gpu_model_of(gpu->model),
                                                gpu_nominal_mib(gpu->mem_mib), node->site}));
        device->group->headroom = headroom_for_one_gpu(device->group);
        device->group->milligpus += WHOLE_GPU;
        if (device->foreign)
            device->group->foreign_milligpus += WHOLE_GPU;
        else
            device->group->free_milligpus += WHOLE_GPU;
    }
}

static void node_clear_groups(struct node *node)
{
    for (size_t i = 0; i < node->gpu_group_count; i++) {
        struct gpu_group *group = &node->groups[i];

        gpu_group_unindex(group);
        tree_remove(&group->gpu_type->groups, &group->in_gpu_type);
    }
    for (size_t i = 0; node->inventory && i < node->inventory->n_gpus; i++)
        VEC_FREE(node->devices[i].runs);
    node->gpu_group_count = 0;
}

static struct node *node_add(struct cluster *cluster, uint32_t id)
{
    struct node *node = xcalloc(1, sizeof(*node));

    node->id = id;
    node->record = codec_clone(&node->record_arena, &(NodeRecord)NODE_RECORD__INIT);
    node->condition = codec_clone(&node->condition_arena, &(Condition)CONDITION__INIT);
    tree_insert(&cluster->nodes, &node->in_cluster, nodes_by_id);
    cluster->absent++;
    return node;
}

struct node *cluster_put_node(struct cluster *cluster, uint32_t id, const char *name,
                              const char *site, const Inventory *inventory)
{
    struct node *node = cluster_node(cluster, id);

    if (!node)
        node = node_add(cluster, id);

    struct allocation *allocations = node->allocations, *allocation, *next;
    /* The arguments may point into the old arena, so it is freed last. */
    struct arena before = node->arena;

    count_in_partitions(node, -1);
    node_clear_groups(node);
    node->allocations = NULL;
    node->arena = (struct arena){0};
    node->name = arena_strdup(&node->arena, name);
    node->site = sites_get(&cluster->sites, site);
    node_build(cluster, node, inventory);
    count_in_partitions(node, 1);
    arena_free(&before);
    DL_FOREACH_SAFE (allocations, allocation, next)
        allocation_attach(allocation);
    cluster_review_node(cluster, node);
    return node;
}

void cluster_set_rules(struct cluster *cluster, const struct rules *rules)
{
    cluster->rules = rules;
    cluster->types_version++;
    VEC_EACH (gpu_type, cluster->gpu_types)
        (*gpu_type)->speed = rules_speed(rules, (*gpu_type)->model.words);
    cluster->nodes_version++;
}

void cluster_set_site_rules(struct cluster *cluster, struct site *site, const struct rules *rules)
{
    site->rules = rules;
    site->rules_version++;
    site->has_levels = false;
    VEC_EACH (qos, rules->qos)
        site->has_levels |= qos->priority > 0;
    cluster->types_version++;
    cluster->nodes_version++;
    TREE_EACH (node, &cluster->nodes, struct node, in_cluster)
        if (node->site == site)
            cluster_put_node(cluster, node->id, node->name, site->name, node->inventory);
}

void cluster_review_node(struct cluster *cluster, struct node *node)
{
    node->open = node->reachable && !*node->record->drained_by && !*node->condition->fault &&
                 !node->unexpected_attempts.len;
    cluster->nodes_version++;
    node_reindex(node);
}

static bool is_absent(const struct node *node)
{
    return !node->reachable && !*node->record->lost_by;
}

void cluster_set_reachable(struct cluster *cluster, struct node *node, bool reachable)
{
    cluster->absent -= is_absent(node);
    node->reachable = reachable;
    cluster->absent += is_absent(node);
    cluster_review_node(cluster, node);
}

void cluster_set_record(struct cluster *cluster, struct node *node, const NodeRecord *record)
{
    struct arena before = node->record_arena;

    cluster->absent -= is_absent(node);
    node->record_arena = (struct arena){0};
    node->record = codec_clone(&node->record_arena, record);
    arena_free(&before);
    cluster->absent += is_absent(node);
    cluster_review_node(cluster, node);
}

bool cluster_set_condition(struct cluster *cluster, struct node *node, const Condition *condition)
{
    bool matters = !*condition->fault != !*node->condition->fault ||
                   condition->overload_percent != node->condition->overload_percent;
    Condition own = *condition;

    own.n_attempts = 0;
    if (condition->round_trip_us)
        node->site->round_trip_us = condition->round_trip_us;
    if (condition->bytes_per_s && condition->bytes_per_s != node->condition->bytes_per_s)
        node->site->bytes_per_s = (int64_t)MIN(condition->bytes_per_s, INT64_MAX);
    arena_free(&node->condition_arena);
    node->condition = codec_clone(&node->condition_arena, &own);
    for (size_t i = 0; i < node->inventory->n_gpus; i++) {
        node->devices[i].condition = condition_of(node, i);
        matters |= node->devices[i].foreign != is_foreign(&node->devices[i]);
    }
    if (matters)
        cluster_put_node(cluster, node->id, node->name, node->site->name, node->inventory);
    return matters;
}

void cluster_free(struct cluster *cluster)
{
    struct node *node;

    while ((node = TREE_ITEM(tree_first(&cluster->nodes), struct node, in_cluster))) {
        tree_remove(&cluster->nodes, &node->in_cluster);
        node_clear_groups(node);
        arena_free(&node->arena);
        arena_free(&node->record_arena);
        arena_free(&node->condition_arena);
        VEC_FREE(node->unexpected_attempts);
        VEC_FREE(node->reservations);
        free(node);
    }
    VEC_EACH (gpu_type, cluster->gpu_types)
        free(*gpu_type);
    VEC_FREE(cluster->gpu_types);
    sites_free(&cluster->sites);
}

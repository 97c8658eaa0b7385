#include "broker/core/model/cluster.h"

#include <string.h>
#include <utlist.h>

#include "broker/core/fit/headroom.h"
#include "proto/model/codec.h"

static int nodes_by_id(const struct tree_node *a, const struct tree_node *b)
{
    return COMPARE(CONTAINER_OF(a, struct node, in_cluster)->id,
                   CONTAINER_OF(b, struct node, in_cluster)->id);
}

static int banks_by_node(const struct tree_node *a, const struct tree_node *b)
{
    return COMPARE(CONTAINER_OF(a, struct bank, in_pool)->node->id,
                   CONTAINER_OF(b, struct bank, in_pool)->node->id);
}

struct node *cluster_node(const struct cluster *cluster, uint32_t id)
{
    struct node probe = {.id = id};
    struct node *found = TREE_ITEM(tree_seek(&cluster->nodes, &probe.in_cluster, nodes_by_id),
                                   struct node, in_cluster);

    return found && found->id == id ? found : NULL;
}

static struct pool *cluster_pool(struct cluster *cluster, const struct pool *like)
{
    VEC_EACH (pool, cluster->pools)
        if ((*pool)->kind == like->kind && (*pool)->site == like->site &&
            (*pool)->partitions == like->partitions && (*pool)->nominal_mib == like->nominal_mib &&
            strcmp((*pool)->model.words, like->model.words) == 0)
            return *pool;

    struct pool *pool = xcalloc(1, sizeof(*pool));

    *pool = *like;
    pool->speed = rules_speed(cluster->rules, pool->model.words);
    pool->number = (uint32_t)cluster->pools.len;
    VEC_PUSH(cluster->pools, pool);
    return pool;
}

void cluster_find_types(const struct cluster *cluster, const char *model, uint64_t min_mem_mib,
                        void (*visit)(void *context, const char *model, uint64_t nominal_mib),
                        void *context)
{
    VEC_EACH (pool, cluster->pools) {
        bool is_new = (*pool)->kind == POOL_GPUS;

        for (struct pool *const *other = cluster->pools.items; other < pool; other++)
            is_new &= (*other)->nominal_mib != (*pool)->nominal_mib ||
                      strcmp((*other)->model.words, (*pool)->model.words) != 0;
        if (is_new &&
            gpu_advertised_mib((*pool)->model.words, (*pool)->nominal_mib) >= min_mem_mib &&
            gpu_model_matches(model, (*pool)->model.words))
            visit(context, (*pool)->model.words, (*pool)->nominal_mib);
    }
}

static struct bank *bank_in_pool(struct cluster *cluster, struct node *node, struct pool *pool)
{
    struct bank *bank = node_bank(node, pool);

    if (bank)
        return bank;
    bank = &node->banks[node->bank_count++];

    *bank = (struct bank){.node = node, .pool = pool};
    cluster->types_version += tree_size(&pool->banks) == 0;
    tree_insert(&pool->banks, &bank->in_pool, banks_by_node);
    return bank;
}

static const GpuCondition *condition_of(const struct node *node, size_t device)
{
    const Condition *all = node->condition;

    /* A worker lists them in its inventory's order, so the first try is mostly right. */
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

static void count_in_partitions(struct cluster *cluster, const struct node *node, int64_t sign)
{
    for (int i = 0; i < MOST_PARTITIONS && node->bank_count; i++) {
        if (node->banks[0].pool->partitions >> i & 1)
            cluster->partition_totals[i].cpus += sign * node->inventory->cpus;
        for (size_t gpu = 0; gpu < node->inventory->n_gpus; gpu++)
            if (node->devices[gpu].partitions >> i & 1)
                cluster->partition_totals[i].gpus += sign;
    }
}

static struct pool *host_pool(struct cluster *cluster, const struct node *node)
{
    const Inventory *inventory = node->inventory;
    struct pool like = {inventory->n_gpus ? POOL_GPU_HOSTS : POOL_CPU_NODES,
                        rules_partitions_of(cluster->rules, node->name, NULL), .site = node->site};

    for (size_t i = 0; i < inventory->n_gpus; i++)
        like.partitions |=
            rules_partitions_of(cluster->rules, node->name, inventory->gpus[i]->model);
    return cluster_pool(cluster, &like);
}

static void node_build(struct cluster *cluster, struct node *node, const Inventory *inventory)
{
    node->inventory = codec_clone(&node->arena, inventory);
    node->devices = ARENA_ARRAY(&node->arena, struct device, inventory->n_gpus);
    node->banks = ARENA_ARRAY(&node->arena, struct bank, inventory->n_gpus + 1);
    node->free_cpus = inventory->cpus;
    node->free_mem_mib = (int64_t)inventory->mem_mib;
    bank_in_pool(cluster, node, host_pool(cluster, node));
    for (size_t i = 0; i < inventory->n_gpus; i++) {
        struct device *device = &node->devices[i];
        const Gpu *gpu = device->gpu = node->inventory->gpus[i];

        device->condition = condition_of(node, i);
        device->foreign = is_foreign(device);
        device->partitions = rules_partitions_of(cluster->rules, node->name, gpu->model);
        if (gpu->faulty)
            continue;
        device->bank = bank_in_pool(
            cluster, node,
            cluster_pool(cluster,
                         &(struct pool){POOL_GPUS, device->partitions, gpu_model_of(gpu->model),
                                        gpu_nominal_mib(gpu->mem_mib), node->site}));
        device->bank->headroom = headroom_for_one_gpu(device->bank, cluster->rules);
        device->bank->gpus++;
        device->bank->free_gpus += !device->foreign;
        device->bank->foreign_gpus += device->foreign;
    }
}

static void node_dismantle(struct node *node)
{
    for (size_t i = 0; i < node->bank_count; i++) {
        struct bank *bank = &node->banks[i];

        bank_unfile(bank);
        tree_remove(&bank->pool->banks, &bank->in_pool);
    }
    node->bank_count = 0;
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

    struct run *runs = node->runs, *run, *next;
    /* The arguments may lie in it. */
    struct arena before = node->arena;

    count_in_partitions(cluster, node, -1);
    node_dismantle(node);
    node->runs = NULL;
    node->arena = (struct arena){0};
    node->name = arena_strdup(&node->arena, name);
    node->site = sites_get(&cluster->sites, site);
    node_build(cluster, node, inventory);
    count_in_partitions(cluster, node, 1);
    arena_free(&before);
    DL_FOREACH_SAFE (runs, run, next)
        node_attach(node, run);
    cluster_review_node(cluster, node);
    return node;
}

void cluster_set_rules(struct cluster *cluster, const struct rules *rules)
{
    cluster->rules = rules;
    cluster->types_version++;
    VEC_EACH (pool, cluster->pools)
        (*pool)->speed = rules_speed(rules, (*pool)->model.words);
    TREE_EACH (node, &cluster->nodes, struct node, in_cluster)
        cluster_put_node(cluster, node->id, node->name, node->site->name, node->inventory);
}

void cluster_review_node(struct cluster *cluster, struct node *node)
{
    node->open = node->reachable && !*node->record->drained_by && !*node->condition->fault &&
                 !node->strays.len;
    cluster->nodes_version++;
    node_refile(node);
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
        node_dismantle(node);
        arena_free(&node->arena);
        arena_free(&node->record_arena);
        arena_free(&node->condition_arena);
        VEC_FREE(node->strays);
        VEC_FREE(node->bookings);
        free(node);
    }
    VEC_EACH (pool, cluster->pools)
        free(*pool);
    VEC_FREE(cluster->pools);
    sites_free(&cluster->sites);
}

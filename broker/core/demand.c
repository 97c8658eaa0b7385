#include "broker/core/demand.h"

#include "base/clock.h"
#include "proto/codec.h"

/* Stands in for an unknown run time, so that faster GPUs still come first. */
enum {
    NOMINAL_RUN_S = 3600
};

struct demand *demand_get(struct demands *demands, const Resources *wanted)
{
    struct arena arena = {0};
    blob packed = codec_pack(&arena, wanted);
    struct demand *demand;

    HASH_FIND(hh, demands->table, packed.data, packed.len, demand);
    if (demand) {
        arena_free(&arena);
    } else {
        demand = xcalloc(1, sizeof(*demand));
        demand->wanted = codec_unpack(&arena, &resources__descriptor, packed);
        demand->arena = arena;
        demand->types_version = demand->nodes_version = UINT64_MAX;
        HASH_ADD_KEYPTR(hh, demands->table, packed.data, packed.len, demand);
    }
    demand->holders++;
    return demand;
}

void demand_release(struct demands *demands, struct demand *demand)
{
    if (--demand->holders)
        return;
    HASH_DEL(demands->table, demand);
    VEC_FREE(demand->offers);
    arena_free(&demand->arena);
    free(demand);
}

static int64_t expected_run_us(const struct rules *rules, const Resources *wanted,
                               const char *model)
{
    const Estimate *basis = wanted->n_estimates ? wanted->estimates[0] : NULL;

    for (size_t i = 0; i < wanted->n_estimates; i++) {
        const Estimate *estimate = wanted->estimates[i];

        if (!*estimate->gpu_model)
            basis = estimate;
        else if (gpu_model_matches(estimate->gpu_model, model))
            return estimate->seconds * SECOND_US;
    }

    int64_t seconds = basis                  ? basis->seconds
                      : wanted->time_limit_s ? wanted->time_limit_s
                                             : NOMINAL_RUN_S;
    const char *basis_model = basis && *basis->gpu_model ? basis->gpu_model : wanted->gpu_model;
    int64_t basis_speed = *basis_model ? rules_speed(rules, basis_model) : REFERENCE_SPEED;
    int64_t run_ms = seconds * 1000;

    if (wanted->gpus)
        run_ms = run_ms * basis_speed / rules_speed(rules, model);
    /* A time that the user stated wins a tie against one that was inferred. */
    return run_ms * MILLISECOND_US + 1;
}

struct resolving {
    struct demands *demands;
    struct demand *demand;
};

static void add_pool(const struct resolving *resolving, struct pool *pool)
{
    struct demand *demand = resolving->demand;
    int64_t run_us = expected_run_us(resolving->demands->rules, demand->wanted, pool->model.words);

    VEC_PUSH(demand->offers, (struct offer){pool, run_us});
}

static void add_type(void *context, const char *model, uint64_t nominal_mib)
{
    const struct resolving *resolving = context;

    /* CUDA gives a process only one MIG instance. */
    if (resolving->demand->wanted->gpus > 1 && gpu_model_mig_slices(model))
        return;
    /* Each GPU model is a partition. */
    if (gpu_model_matches(resolving->demand->wanted->partition, model))
        add_pool(resolving, cluster_pool(resolving->demands->cluster, model, nominal_mib));
}

void demand_resolve(struct demands *demands, struct demand *demand)
{
    struct resolving resolving = {demands, demand};
    struct cluster *cluster = demands->cluster;
    const Resources *wanted = demand->wanted;

    if (demand->types_version == cluster->types_version)
        return;
    demand->types_version = cluster->types_version;
    demand->offers.len = 0;
    if (wanted->gpus || *wanted->gpu_model || *wanted->partition) {
        demands->catalog.find_types(demands->catalog.index, wanted->gpu_model, wanted->gpu_mem_mib,
                                    add_type, &resolving);
    } else {
        add_pool(&resolving, &cluster->cpu_nodes);
        add_pool(&resolving, &cluster->gpu_hosts);
    }
}

struct amount demand_full(const struct demand *demand, const struct node *node)
{
    const Resources *wanted = demand->wanted;
    int64_t node_gpus = MAX((int64_t)node->inventory->n_gpus, 1);
    int64_t node_cpus = node->inventory->cpus, node_mem = (int64_t)node->inventory->mem_mib;
    struct amount full = {wanted->gpus, wanted->cpus, (int64_t)wanted->mem_mib};

    if (!full.cpus)
        full.cpus = MAX(node_cpus * full.gpus / node_gpus, 1);
    if (wanted->all_mem)
        full.mem_mib = node_mem;
    else if (!full.mem_mib && full.gpus)
        full.mem_mib = MAX(node_mem * full.gpus / node_gpus, 1);
    else if (!full.mem_mib)
        full.mem_mib = MAX(node_mem * full.cpus / node_cpus, 1);
    return full;
}

struct amount demand_least(const struct demand *demand, const struct node *node)
{
    struct amount least = demand_full(demand, node);

    if (!demand->wanted->cpus)
        least.cpus = MAX(least.cpus / 2, 1);
    if (!demand->wanted->mem_mib && !demand->wanted->all_mem)
        least.mem_mib = MAX(least.mem_mib / 2, 1);
    return least;
}

int64_t demand_limit_us(const struct demand *demand, int64_t start_us)
{
    uint32_t limit_s = demand->wanted->time_limit_s;

    return limit_s ? start_us + limit_s * SECOND_US : NEVER_US;
}

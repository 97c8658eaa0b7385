/* Which pools suit a demand, and what it would take of a bank there. */
#include "broker/core/model/request.h"

#include <string.h>
#include <strings.h>

#include "base/clock.h"
#include "base/lists.h"
#include "proto/model/constraint.h"
#include "proto/model/job_spec.h"
#include "proto/model/money.h"
#include "proto/model/names.h"

/* Stands in for an unknown run time, so that faster GPUs still come first. */
enum {
    NOMINAL_RUN_S = 3600
};

static int64_t expected_run_us(const struct rules *rules, const Resources *wanted,
                               const struct pool *pool)
{
    const Estimate *basis = wanted->n_estimates ? wanted->estimates[0] : NULL;

    for (size_t i = 0; i < wanted->n_estimates; i++) {
        const Estimate *estimate = wanted->estimates[i];

        if (!*estimate->gpu_model)
            basis = estimate;
        else if (gpu_model_matches(estimate->gpu_model, pool->model.words))
            return estimate->seconds * SECOND_US;
    }

    int64_t seconds = basis                  ? basis->seconds
                      : wanted->time_limit_s ? wanted->time_limit_s
                                             : NOMINAL_RUN_S;
    const char *basis_model = basis && *basis->gpu_model ? basis->gpu_model : wanted->gpu_model;
    int64_t basis_speed = *basis_model ? rules_speed(rules, basis_model) : REFERENCE_SPEED;
    int64_t run_ms = seconds * 1000;

    if (wanted->gpus)
        run_ms = run_ms * basis_speed / pool->speed;
    /* A time that the user stated wins a tie against one that was inferred. */
    return run_ms * MILLISECOND_US + 1;
}

bool demand_suits(const struct demand *demand, const struct partition *partition, uint32_t *limit_s,
                  struct error *error)
{
    const Resources *wanted = demand->wanted;
    const uint32_t caps[] = {partition->max_time_s, demand->qos->max_time_s};

    *limit_s = wanted->time_limit_s ? wanted->time_limit_s : partition->default_time_s;
    for (size_t i = 0; !wanted->time_limit_s && i < ARRAY_LEN(caps); i++)
        if (caps[i] && (!*limit_s || *limit_s > caps[i]))
            *limit_s = caps[i];
    if (wanted->gpus < partition->min_gpus)
        return FAIL(error,
                    "partition %s takes only jobs of at least %u GPU%s; ask for that with -G, or "
                    "choose another with -p",
                    partition->name, partition->min_gpus, plural(partition->min_gpus));
    if (partition->max_time_s && *limit_s > partition->max_time_s)
        return FAIL(error,
                    "partition %s takes jobs of up to %s, and this one asks for %s; lower -t",
                    partition->name, format_duration(partition->max_time_s).text,
                    format_duration(*limit_s).text);
    if (wanted->has_max_price && partition->price > wanted->max_price)
        return FAIL(error, "partition %s costs %s for each GPU-hour, which is above --max-price %s",
                    partition->name, money_format(partition->price).text,
                    money_format(wanted->max_price).text);
    return true;
}

/* The names of partitions, and any other word as a GPU model. */
static bool names_partition(const struct rules *rules, const char *word,
                            const struct partition *partition, const char *model)
{
    const struct partition *named = rules_partition(rules, word);

    return named ? named == partition
                 : strcasecmp(word, ANY_PARTITION) == 0 ||
                       (*word && model && gpu_model_matches(word, model));
}

static char *next_word(char **rest)
{
    char *word = strsep(rest, ",");

    return word ? word + strspn(word, " ") : NULL;
}

bool demand_allows_partition(const struct demands *demands, const struct demand *demand,
                             const struct partition *partition, const char *model)
{
    char list[GPU_MODEL_MAX_BYTES + 1], meant[GPU_MODEL_MAX_BYTES + 1], *rest = list;

    snprintf(list, sizeof(list), "%s", demand->wanted->partition);
    for (const char *word; *demand->wanted->partition && (word = next_word(&rest));) {
        const char *meaning = rules_alias(demands->rules, ALIAS_PARTITION, word);

        if (meaning && !*meaning)
            return true;
        snprintf(meant, sizeof(meant), "%s", meaning ? meaning : word);
        for (char *more = meant; (word = next_word(&more));)
            if (names_partition(demands->rules, word, partition, model))
                return true;
    }
    return !*demand->wanted->partition;
}

/* A job without GPUs goes by those of the node. */
static bool has_model(const struct bank *bank, const char *models)
{
    const Inventory *inventory = bank->node->inventory;

    if (bank->pool->kind == POOL_GPUS)
        return gpu_model_matches(models, bank->pool->model.words);
    for (size_t i = 0; i < inventory->n_gpus; i++)
        if (gpu_model_matches(models, inventory->gpus[i]->model))
            return true;
    return false;
}

/* A bare name means that node at every site. */
static bool is_listed(const char *list, const struct node *node)
{
    return node_list_has(list, node->name) || node_list_has(list, name_split(node->name).name);
}

struct place {
    const struct rules *rules;
    const struct bank *bank;
};

static bool has_feature(const void *context, const char *feature)
{
    const struct place *place = context;
    const char *meaning = rules_alias(place->rules, ALIAS_FEATURE, feature);

    return meaning ? !*meaning || is_listed(meaning, place->bank->node) ||
                         has_model(place->bank, meaning)
                   : has_model(place->bank, feature);
}

bool demand_accepts(const struct demand *demand, const struct bank *bank)
{
    const Resources *wanted = demand->wanted;

    return (!*wanted->nodes || is_listed(wanted->nodes, bank->node)) &&
           (!*wanted->excluded_nodes || !is_listed(wanted->excluded_nodes, bank->node)) &&
           constraint_holds(wanted->constraint, has_feature, &(struct place){demand->rules, bank});
}

struct resolving {
    struct demands *demands;
    struct demand *demand;
    int64_t obstacle_price;
};

static bool try_offer(struct resolving *resolving, struct pool *pool,
                      const struct partition *partition)
{
    struct demand *demand = resolving->demand;
    struct offer offer = {pool, partition};
    struct error error;

    if (!demand_allows_partition(resolving->demands, demand, partition,
                                 pool->kind == POOL_GPUS ? pool->model.words : NULL))
        return false;
    if (!demand_suits(demand, partition, &offer.limit_s, &error)) {
        if (!demand->obstacle || partition->price < resolving->obstacle_price) {
            free(demand->obstacle);
            demand->obstacle = xstrdup(error.text);
            resolving->obstacle_price = partition->price;
        }
        return false;
    }
    offer.run_us = expected_run_us(resolving->demands->rules, demand->wanted, pool);
    offer.is_abroad = demand->origin && demand->origin != pool->site;
    offer.loan = offer.is_abroad ? site_loan(pool->site, demand->origin) : NULL;
    if (offer.loan) {
        const Loan *terms = offer.loan->terms;

        offer.has_lent_model =
            !*terms->gpu_model ||
            (demand->wanted->gpus && gpu_model_matches(terms->gpu_model, pool->model.words));
        demand->is_personal |= *terms->users || !terms->with_local;
    }
    VEC_PUSH(demand->offers, offer);
    return true;
}

bool demand_allows_site(const struct demand *demand, const struct site *site)
{
    const Reach *reach = demand->reach;

    for (size_t i = 0; i < reach->n_sites; i++)
        if (strcmp(reach->sites[i], site->name) == 0)
            return true;
    return !reach->n_sites;
}

static void add_pool(struct resolving *resolving, struct pool *pool)
{
    const struct rules *rules = resolving->demands->rules;

    if (!tree_size(&pool->banks) || !demand_allows_site(resolving->demand, pool->site))
        return;
    if (!pool->partitions)
        try_offer(resolving, pool, pool_first_partition(pool, rules));
    for (size_t i = 0; i < rules->partitions.len; i++)
        if (pool->partitions >> i & 1 && try_offer(resolving, pool, &rules->partitions.items[i]))
            return;
}

static void add_type(void *context, const char *model, uint64_t nominal_mib)
{
    struct resolving *resolving = context;

    /* CUDA gives a process only one MIG instance. */
    if (resolving->demand->wanted->gpus > 1 && gpu_model_mig_slices(model))
        return;
    VEC_EACH (pool, resolving->demands->cluster->pools)
        if ((*pool)->kind == POOL_GPUS && (*pool)->nominal_mib == nominal_mib &&
            strcmp((*pool)->model.words, model) == 0)
            add_pool(resolving, *pool);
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
    demand->is_personal = false;
    free(demand->obstacle);
    demand->obstacle = NULL;
    if (!wanted->gpus && !*wanted->gpu_model)
        VEC_EACH (pool, cluster->pools)
            if ((*pool)->kind != POOL_GPUS)
                add_pool(&resolving, *pool);
    /* A job without GPUs can also name its nodes by theirs. */
    if (wanted->gpus || *wanted->gpu_model || (*wanted->partition && !demand->offers.len))
        demands->catalog.find_types(demands->catalog.index, wanted->gpu_model, wanted->gpu_mem_mib,
                                    add_type, &resolving);
}

const struct offer *demand_offer(const struct demand *demand, const struct pool *pool)
{
    VEC_EACH (offer, demand->offers)
        if (offer->pool == pool)
            return offer;
    return NULL;
}

uint64_t offer_rank(const struct demand *demand, const struct offer *offer)
{
    uint64_t on_gpu_host = offer->pool->kind == POOL_GPU_HOSTS, dearer_than = 0;

    VEC_EACH (other, demand->offers)
        dearer_than += other->partition->price < offer->partition->price;
    return (uint64_t)offer->is_abroad << 16 | on_gpu_host << 15 | MIN(dearer_than, INT16_MAX);
}

/* A partition's default never exceeds the GPUs' share, so that a node that reports a little less
 * still fills. */
static int64_t share_of(int64_t node_has, int64_t for_each_gpu, int64_t gpus,
                        const struct node *node)
{
    int64_t share = node_has * gpus / MAX((int64_t)node->inventory->n_gpus, 1);

    return MAX(for_each_gpu ? MIN(for_each_gpu * gpus, share) : share, 1);
}

struct amount demand_full(const struct demand *demand, const struct bank *bank)
{
    const Resources *wanted = demand->wanted;
    const struct partition *partition = demand_offer(demand, bank->pool)->partition;
    int64_t node_cpus = MAX(bank->node->inventory->cpus, 1),
            node_mem = (int64_t)bank->node->inventory->mem_mib;
    struct amount full = {wanted->gpus, wanted->cpus, (int64_t)wanted->mem_mib};

    if (wanted->all_cpus)
        full.cpus = MAX(full.cpus, node_cpus);
    else if (!full.cpus)
        full.cpus = share_of(node_cpus, partition->cpus_per_gpu, full.gpus, bank->node);
    if (wanted->all_mem || (wanted->all_cpus && !full.mem_mib))
        full.mem_mib = node_mem;
    else if (!full.mem_mib && full.gpus)
        full.mem_mib =
            share_of(node_mem, (int64_t)partition->mem_per_gpu_mib, full.gpus, bank->node);
    else if (!full.mem_mib)
        full.mem_mib = MAX(node_mem * full.cpus / node_cpus, 1);
    return full;
}

struct amount demand_least(const struct demand *demand, const struct bank *bank)
{
    struct amount least = demand_full(demand, bank);

    if (!demand->wanted->cpus && !demand->wanted->all_cpus)
        least.cpus = MAX(least.cpus / 2, 1);
    if (!demand->wanted->mem_mib && !demand->wanted->all_mem)
        least.mem_mib = MAX(least.mem_mib / 2, 1);
    return least;
}

int64_t demand_weight(const struct demand *demand)
{
    return demand->wanted->gpus ? 1000 * (int64_t)demand->wanted->gpus
                                : 100 * (int64_t)MAX(demand->wanted->cpus, 1);
}

int64_t demand_run_s(const struct demand *demand)
{
    const Resources *wanted = demand->wanted;

    return wanted->n_estimates    ? wanted->estimates[0]->seconds
           : wanted->time_limit_s ? wanted->time_limit_s
                                  : NOMINAL_RUN_S;
}

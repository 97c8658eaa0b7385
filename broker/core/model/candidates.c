/* Works out which GPU types suit a request, and how much the request would take of a group. */
#include <string.h>
#include <strings.h>

#include "base/clock.h"
#include "base/lists.h"
#include "broker/core/model/request.h"
#include "proto/model/constraint.h"
#include "proto/model/job_spec.h"
#include "proto/model/money.h"
#include "proto/model/names.h"

/* This stands in for an unknown run time, so that faster GPUs still come first. */
enum {
    NOMINAL_RUN_S = 3600
};

/*
 * Uses the user's estimate for this model if there is one. Otherwise it scales another estimate, or
 * the time limit, by the speeds of the two models.
 */
static int64_t expected_run_us(const struct rules *rules, const Resources *wanted,
                               const struct gpu_type *gpu_type)
{
    const Estimate *basis = wanted->n_estimates ? wanted->estimates[0] : NULL;

    for (size_t i = 0; i < wanted->n_estimates; i++) {
        const Estimate *estimate = wanted->estimates[i];

        if (!*estimate->gpu_model)
            basis = estimate;
        else if (gpu_model_matches(estimate->gpu_model, gpu_type->model.words))
            return estimate->seconds * SECOND_US;
    }

    int64_t seconds = basis                  ? basis->seconds
                      : wanted->time_limit_s ? wanted->time_limit_s
                                             : NOMINAL_RUN_S;
    const char *basis_model = basis && *basis->gpu_model ? basis->gpu_model : wanted->gpu_model;
    int64_t basis_speed = *basis_model ? rules_speed(rules, basis_model) : REFERENCE_SPEED;
    int64_t run_ms = seconds * 1000;

    if (wanted->gpus)
        run_ms = run_ms * basis_speed / gpu_type->speed;
    /* The extra microsecond lets a time that the user stated win a tie against this one. */
    return run_ms * MILLISECOND_US + 1;
}

bool request_suits(const struct resource_request *request, const struct site *site,
                   const struct partition *partition, uint32_t *limit_s, struct error *error)
{
    const Resources *wanted = request->wanted;
    const uint32_t caps[] = {partition->max_time_s, request_qos(request, site)->max_time_s};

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

/* A word in -p is the name of a partition if there is one, and otherwise a GPU model. */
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

bool request_allows_partition(const struct resource_request *request, const struct site *site,
                              const struct partition *partition, const char *model)
{
    char list[GPU_MODEL_MAX_BYTES + 1], meant[GPU_MODEL_MAX_BYTES + 1], *rest = list;

    snprintf(list, sizeof(list), "%s", request->wanted->partition);
    for (const char *word; *request->wanted->partition && (word = next_word(&rest));) {
        const char *meaning = rules_alias(site->rules, ALIAS_PARTITION, word);

        if (meaning && !*meaning)
            return true;
        snprintf(meant, sizeof(meant), "%s", meaning ? meaning : word);
        for (char *more = meant; (word = next_word(&more));)
            if (names_partition(site->rules, word, partition, model))
                return true;
    }
    return !*request->wanted->partition;
}

/* A group without GPUs matches the models of its node's GPUs. */
static bool has_model(const struct gpu_group *group, const char *models)
{
    const Inventory *inventory = group->node->inventory;

    if (group->gpu_type->kind == GPU_TYPE_GPUS)
        return gpu_model_matches(models, group->gpu_type->model.words);
    for (size_t i = 0; i < inventory->n_gpus; i++)
        if (gpu_model_matches(models, inventory->gpus[i]->model))
            return true;
    return false;
}

/* A name without a site matches the node of that name at every site. */
static bool is_listed(const char *list, const struct node *node)
{
    return node_list_has_at(list, node->name, node->site->name, true);
}

bool request_lists_node(const struct resource_request *request, const struct node *node)
{
    return is_listed(request->wanted->nodes, node);
}

static bool has_feature(const void *context, const char *feature)
{
    const struct gpu_group *group = context;
    const char *meaning = rules_alias(group->node->site->rules, ALIAS_FEATURE, feature);

    return meaning ? !*meaning || is_listed(meaning, group->node) || has_model(group, meaning)
                   : has_model(group, feature);
}

bool request_accepts(const struct resource_request *request, const struct gpu_group *group)
{
    const Resources *wanted = request->wanted;

    return (!*wanted->nodes || request_lists_node(request, group->node)) &&
           (!*wanted->excluded_nodes || !is_listed(wanted->excluded_nodes, group->node)) &&
           constraint_holds(wanted->constraint, has_feature, group);
}

struct resolver {
    struct request_table *requests;
    struct resource_request *request;
    int64_t obstacle_price; /* the price of the partition that request->obstacle is about */
};

/* Adds a candidate if the partition takes the request, and returns whether it did. */
static bool try_candidate(struct resolver *resolver, struct gpu_type *gpu_type,
                          const struct partition *partition)
{
    struct resource_request *request = resolver->request;
    struct candidate candidate = {gpu_type, partition};
    const struct site *site = gpu_type->site;
    struct error error;

    if (!request_allows_partition(request, site, partition,
                                  gpu_type->kind == GPU_TYPE_GPUS ? gpu_type->model.words : NULL))
        return false;
    if (!request_suits(request, site, partition, &candidate.limit_s, &error)) {
        if (!request->obstacle || partition->price < resolver->obstacle_price) {
            free(request->obstacle);
            request->obstacle = xstrdup(error.text);
            resolver->obstacle_price = partition->price;
        }
        return false;
    }

    const struct qos *qos = request_qos(request, site);

    request->site_bits |= site_bit(site);
    candidate.qos_index = *qos->name ? (uint8_t)(qos - site->rules->qos.items) : MOST_QOS;
    candidate.run_us =
        expected_run_us(resolver->requests->cluster->rules, request->wanted, gpu_type);
    candidate.is_remote = request->origin && request->origin != gpu_type->site;
    candidate.loan = candidate.is_remote ? site_loan(gpu_type->site, request->origin) : NULL;
    if (candidate.loan) {
        const Loan *terms = candidate.loan->terms;

        candidate.has_lent_model =
            !*terms->gpu_model ||
            (request->wanted->gpus && gpu_model_matches(terms->gpu_model, gpu_type->model.words));
        request->is_personal |= *terms->users || !terms->with_local;
    }
    VEC_PUSH(request->candidates, candidate);
    return true;
}

bool request_allows_site(const struct resource_request *request, const struct site *site)
{
    const Reach *reach = request->reach;

    for (size_t i = 0; i < reach->n_sites; i++)
        if (strcmp(reach->sites[i], site->name) == 0)
            return true;
    return !reach->n_sites;
}

const struct site *request_main_site(const struct request_table *requests,
                                     const struct resource_request *request)
{
    if (!request->reach->n_sites ||
        (request->origin && request_allows_site(request, request->origin)))
        return request->origin;
    return sites_find(&requests->cluster->sites, request->reach->sites[0]);
}

static void add_gpu_type(struct resolver *resolver, struct gpu_type *gpu_type)
{
    const struct rules *rules = gpu_type->site->rules;

    if (!tree_size(&gpu_type->groups) || !request_allows_site(resolver->request, gpu_type->site))
        return;
    if (!gpu_type->partitions)
        try_candidate(resolver, gpu_type, gpu_type_first_partition(gpu_type));
    for (size_t i = 0; i < rules->partitions.len; i++)
        if (gpu_type->partitions >> i & 1 &&
            try_candidate(resolver, gpu_type, &rules->partitions.items[i]))
            return;
}

/* Whether the request has a candidate without GPUs at the site. Those come first among them. */
static bool has_host_candidate(const struct resource_request *request, const struct site *site)
{
    const struct candidate *first = request_candidate_at(request, site);

    return first && first->gpu_type->kind != GPU_TYPE_GPUS;
}

static void add_type(void *context, const char *model, uint64_t nominal_mib)
{
    struct resolver *resolver = context;

    /* CUDA gives a process only one MIG instance. */
    if (resolver->request->wanted->gpus > 1 && gpu_model_mig_slices(model))
        return;
    VEC_EACH (gpu_type, resolver->requests->cluster->gpu_types)
        if ((*gpu_type)->kind == GPU_TYPE_GPUS && (*gpu_type)->nominal_mib == nominal_mib &&
            strcmp((*gpu_type)->model.words, model) == 0 &&
            !has_host_candidate(resolver->request, (*gpu_type)->site))
            add_gpu_type(resolver, *gpu_type);
}

void request_resolve(struct request_table *requests, struct resource_request *request)
{
    struct resolver resolver = {requests, request};
    struct cluster *cluster = requests->cluster;
    const Resources *wanted = request->wanted;

    if (request->types_version == cluster->types_version)
        return;
    request->types_version = cluster->types_version;
    request->candidates.len = 0;
    request->site_bits = 0;
    request->is_personal = false;
    free(request->obstacle);
    request->obstacle = NULL;
    if (!wanted->gpus && !*wanted->gpu_model)
        VEC_EACH (gpu_type, cluster->gpu_types)
            if ((*gpu_type)->kind != GPU_TYPE_GPUS)
                add_gpu_type(&resolver, *gpu_type);
    /* A job without GPUs may also choose its nodes by the model of their GPUs. */
    if (wanted->gpus || *wanted->gpu_model || *wanted->partition)
        requests->catalog.find_types(requests->catalog.index, wanted->gpu_model,
                                     wanted->gpu_mem_mib, add_type, &resolver);
}

const struct candidate *request_candidate(const struct resource_request *request,
                                          const struct gpu_type *gpu_type)
{
    VEC_EACH (candidate, request->candidates)
        if (candidate->gpu_type == gpu_type)
            return candidate;
    return NULL;
}

const struct candidate *request_candidate_at(const struct resource_request *request,
                                             const struct site *site)
{
    VEC_EACH (candidate, request->candidates)
        if (candidate->gpu_type->site == site)
            return candidate;
    return NULL;
}

uint64_t candidate_rank(const struct resource_request *request, const struct candidate *candidate)
{
    uint64_t on_gpu_host = candidate->gpu_type->kind == GPU_TYPE_GPU_HOSTS, cheaper_ones = 0;

    VEC_EACH (other, request->candidates)
        cheaper_ones += other->partition->price < candidate->partition->price;
    return (uint64_t)candidate->is_remote << 16 | on_gpu_host << 15 | MIN(cheaper_ones, INT16_MAX);
}

/*
 * Returns the cores or memory that go with some GPUs by default. A partition's default is capped at
 * the GPUs' share of the node, so that a node that reports a little less can still be filled.
 */
static int64_t share_of(int64_t node_has, int64_t for_each_gpu, int64_t gpus,
                        const struct node *node)
{
    int64_t share = node_has * gpus / MAX((int64_t)node->inventory->n_gpus, 1);

    return MAX(for_each_gpu ? MIN(for_each_gpu * gpus, share) : share, 1);
}

struct amount request_full(const struct resource_request *request, const struct gpu_group *group)
{
    const Resources *wanted = request->wanted;
    const struct partition *partition = request_candidate(request, group->gpu_type)->partition;
    int64_t node_cpus = MAX(group->node->inventory->cpus, 1),
            node_mem = (int64_t)group->node->inventory->mem_mib;
    struct amount full = {wanted->gpus * WHOLE_GPU, wanted->cpus, (int64_t)wanted->mem_mib};

    if (wanted->all_cpus)
        full.cpus = MAX(full.cpus, node_cpus);
    else if (!full.cpus)
        full.cpus = share_of(node_cpus, partition->cpus_per_gpu, wanted->gpus, group->node);
    if (wanted->all_mem || (wanted->all_cpus && !full.mem_mib))
        full.mem_mib = node_mem;
    else if (!full.mem_mib && wanted->gpus)
        full.mem_mib =
            share_of(node_mem, (int64_t)partition->mem_per_gpu_mib, wanted->gpus, group->node);
    else if (!full.mem_mib)
        full.mem_mib = MAX(node_mem * full.cpus / node_cpus, 1);
    return full;
}

struct amount request_least(const struct resource_request *request, const struct gpu_group *group)
{
    struct amount least = request_full(request, group);

    if (!request->wanted->cpus && !request->wanted->all_cpus)
        least.cpus = MAX(least.cpus / 2, 1);
    if (!request->wanted->mem_mib && !request->wanted->all_mem)
        least.mem_mib = MAX(least.mem_mib / 2, 1);
    return least;
}

int64_t request_weight(const struct resource_request *request)
{
    return request->wanted->gpus ? WHOLE_GPU * request->wanted->gpus
                                 : WHOLE_GPU / 10 * MAX(request->wanted->cpus, 1);
}

int64_t request_run_s(const struct resource_request *request)
{
    const Resources *wanted = request->wanted;

    return wanted->n_estimates    ? wanted->estimates[0]->seconds
           : wanted->time_limit_s ? wanted->time_limit_s
                                  : NOMINAL_RUN_S;
}

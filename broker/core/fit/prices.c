/* What a job costs: the terms of an attempt that starts, and a quote before submission. */
#include "broker/core/fit/accounts.h"

#include "broker/core/fit/limits.h"
#include "broker/core/fit/never_fits.h"
#include "broker/core/fit/node_filter.h"
#include "broker/core/model/membership.h"
#include "proto/model/cost.h"

/* Returns how many GPUs the job pays for. Default cores never raise that above its own GPUs. */
static uint32_t gpu_equivalents_of(const struct site *site, const struct partition *partition,
                                   const Resources *wanted, const struct gpu_group *group)
{
    struct amount ratio = {WHOLE_GPU, partition->cpus_per_gpu};
    uint32_t cpus = wanted->all_cpus && group ? group->node->inventory->cpus : wanted->cpus;

    if (!ratio.cpus && *partition->name)
        ratio = site->partition_totals[partition - site->rules->partitions.items];
    return cost_gpu_equivalents(wanted->gpus, cpus ? cpus : !wanted->gpus,
                                whole_gpus(ratio.milligpus), ratio.cpus);
}

Terms billing_terms(const struct job *job, const struct allocation *allocation)
{
    const struct candidate *candidate =
        request_candidate(job->request, allocation->group->gpu_type);
    const struct site *site = allocation->node->site;
    Terms terms = TERMS__INIT;

    terms.partition = (char *)candidate->partition->name;
    terms.qos = (char *)candidate_qos(candidate)->name;
    terms.account =
        (char *)user_account(job->submission->user, site, job->request->wanted->account);
    terms.time_limit_s = candidate->limit_s;
    terms.price = candidate->partition->price;
    terms.gpu_equivalents =
        gpu_equivalents_of(site, candidate->partition, job->request->wanted, allocation->group);
    return terms;
}

static void widen_quote(const struct site *site, const struct resource_request *request,
                        const struct partition *partition, const struct gpu_group *group,
                        uint32_t limit_s, Quote *quote)
{
    uint32_t gpus = gpu_equivalents_of(site, partition, request->wanted, group);
    int64_t per_hour = cost_per_hour(&(Terms){.price = partition->price, .gpu_equivalents = gpus});

    quote->charges_for_cores |= per_hour && gpus > request->wanted->gpus;
    quote->least_per_hour = MIN(quote->least_per_hour, per_hour);
    quote->most_per_hour = MAX(quote->most_per_hour, per_hour);
    if (per_hour && !limit_s)
        quote->most_in_all = -1;
    else if (quote->most_in_all >= 0)
        quote->most_in_all = MAX(quote->most_in_all, money_for(per_hour, limit_s * SECOND_US));
}

/* Quotes from a site's rules alone, for partitions whose nodes have not joined yet. */
static void quote_by_rules(const struct site *site, const struct resource_request *request,
                           Quote *quote, struct error *error)
{
    const char *model = request->wanted->gpu_model;
    uint32_t limit_s;

    if (!site->rules->partitions.len)
        quote->least_per_hour = 0;
    VEC_EACH (partition, site->rules->partitions)
        if (request_allows_partition(request, site, partition, partition->gpu_model) &&
            (!*model || gpu_model_matches(model, partition->gpu_model)) &&
            request_suits(request, site, partition, &limit_s, error))
            widen_quote(site, request, partition, NULL, limit_s, quote);
}

/* Quotes from the nodes that could hold the job. With a user, it leaves out sites closed to them.
 */
static bool quote_by_nodes(const struct user *user, const struct resource_request *request,
                           Quote *quote)
{
    struct error refusal;

    VEC_EACH (candidate, request->candidates) {
        const struct site *site = candidate->gpu_type->site;

        if (user && ((candidate->is_remote && !candidate->loan) ||
                     !limits_allow_job(site, user, request, &refusal)))
            continue;
        TREE_EACH (group, &candidate->gpu_type->groups, struct gpu_group, in_gpu_type) {
            if (node_filter(&(struct fit_query){.request = request}, group) != OBSTACLE_NONE)
                continue;
            widen_quote(site, request, candidate->partition, group, candidate->limit_s, quote);
            /* The price depends on the node only for a job that takes all its cores. */
            if (!request->wanted->all_cpus)
                break;
        }
    }
    return quote->least_per_hour != INT64_MAX;
}

bool billing_quote(struct core *core, const struct user *user, struct resource_request *request,
                   Quote *quote, struct error *error)
{
    *quote = (Quote)QUOTE__INIT;
    quote->currency = (char *)core->rules->currency;
    quote->least_per_hour = INT64_MAX;
    request_resolve(&core->requests, request);
    if (quote_by_nodes(user, request, quote) || quote_by_nodes(NULL, request, quote))
        return true;
    never_fits_explain(&core->requests, request, error);
    VEC_EACH (site, core->cluster.sites.all)
        if (request_allows_site(request, *site))
            quote_by_rules(*site, request, quote, error);
    return quote->least_per_hour != INT64_MAX;
}

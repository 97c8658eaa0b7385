#include "broker/core/fit/accounts.h"

#include <string.h>
#include <utlist.h>

#include "base/clock.h"
#include "broker/core/model/measured_time.h"
#include "proto/model/cost.h"

static int accounts_by_name(const struct tree_node *a, const struct tree_node *b)
{
    return strcmp(CONTAINER_OF(a, struct billing_account, in_core)->name,
                  CONTAINER_OF(b, struct billing_account, in_core)->name);
}

struct billing_account *billing_account(struct core *core, const char *name)
{
    struct billing_account probe = {0};

    snprintf(probe.name, sizeof(probe.name), "%s", name);

    struct billing_account *account =
        TREE_ITEM(tree_seek(&core->accounts, &probe.in_core, accounts_by_name),
                  struct billing_account, in_core);

    if (!account || strcmp(account->name, probe.name) != 0) {
        account = xcalloc(1, sizeof(*account));
        *account = probe;
        tree_insert(&core->accounts, &account->in_core, accounts_by_name);
    }
    return account;
}

void billing_free(struct core *core)
{
    struct billing_account *account;

    while ((account = TREE_ITEM(tree_first(&core->accounts), struct billing_account, in_core))) {
        tree_remove(&core->accounts, &account->in_core);
        free(account);
    }
}

int64_t billing_post(struct core *core, const char *name, int64_t amount)
{
    struct billing_account *account = billing_account(core, name);

    core->changed = true;
    return account->balance = MIN(MAX(account->balance + amount, -INT64_MAX / 2), INT64_MAX / 2);
}

int64_t billing_account_accruing(const struct billing_account *account, int64_t now_us)
{
    const struct run *run;
    int64_t amount = 0;

    DL_FOREACH2 (account->runs, run, next_in_account) {
        JobRecord record = measured_time_record(run, now_us);

        amount = MIN(amount + cost_until(&record, NEVER_US), MONEY_MOST);
    }
    return amount;
}

void billing_open(struct core *core, struct run *run)
{
    if (!cost_per_hour(run->record->terms))
        return;
    run->account = billing_account(core, run->record->terms->account);
    DL_APPEND2(run->account->runs, run, prev_in_account, next_in_account);
}

void billing_close(struct run *run)
{
    if (!run->account)
        return;
    DL_DELETE2(run->account->runs, run, prev_in_account, next_in_account);
    run->account->accrued_at_us = 0;
}

const char *billing_account_name(const struct core *core, const struct job *job)
{
    return rules_account(core->rules, job->submission->user->name, job->request->wanted->account);
}

bool billing_is_broke(struct core *core, const struct job *job, int64_t now_us)
{
    if (!core->rules->prepaid)
        return false;

    struct billing_account *account = billing_account(core, billing_account_name(core, job));

    /* A pass or a listing asks about many jobs at one time. */
    if (account->accrued_at_us != now_us) {
        account->accrued = billing_account_accruing(account, now_us);
        account->accrued_at_us = now_us;
    }
    return account->balance <= account->accrued;
}

/* Cores that it did not ask for never count for more than its GPUs. */
static uint32_t equivalents(const struct core *core, const struct partition *partition,
                            const Resources *wanted, const struct gpu_group *group)
{
    struct amount ratio = {WHOLE_GPU, partition->cpus_per_gpu};
    uint32_t cpus = wanted->all_cpus && group ? group->node->inventory->cpus : wanted->cpus;

    if (!ratio.cpus && *partition->name)
        ratio = core->cluster.partition_totals[partition - core->rules->partitions.items];
    return cost_gpu_equivalents(wanted->gpus, cpus ? cpus : !wanted->gpus,
                                whole_gpus(ratio.milligpus), ratio.cpus);
}

Terms billing_terms(const struct core *core, const struct job *job,
                    const struct allocation *allocation)
{
    const struct candidate *candidate =
        request_candidate(job->request, allocation->group->gpu_type);
    Terms terms = TERMS__INIT;

    terms.partition = (char *)candidate->partition->name;
    terms.qos = (char *)job->request->qos->name;
    terms.account = (char *)billing_account_name(core, job);
    terms.time_limit_s = candidate->limit_s;
    terms.price = candidate->partition->price;
    terms.gpu_equivalents =
        equivalents(core, candidate->partition, job->request->wanted, allocation->group);
    return terms;
}

static void widen(const struct core *core, const struct resource_request *request,
                  const struct partition *partition, const struct gpu_group *group,
                  uint32_t limit_s, Quote *quote)
{
    uint32_t gpus = equivalents(core, partition, request->wanted, group);
    int64_t per_hour = cost_per_hour(&(Terms){.price = partition->price, .gpu_equivalents = gpus});

    quote->charges_for_cores |= per_hour && gpus > request->wanted->gpus;
    quote->least_per_hour = MIN(quote->least_per_hour, per_hour);
    quote->most_per_hour = MAX(quote->most_per_hour, per_hour);
    if (per_hour && !limit_s)
        quote->most_in_all = -1;
    else if (quote->most_in_all >= 0)
        quote->most_in_all = MAX(quote->most_in_all, money_for(per_hour, limit_s * SECOND_US));
}

/* For partitions whose nodes have not joined. */
static void quote_by_rules(struct core *core, const struct resource_request *request, Quote *quote,
                           struct error *error)
{
    const char *model = request->wanted->gpu_model;
    uint32_t limit_s;

    VEC_EACH (partition, core->rules->partitions)
        if (request_allows_partition(&core->requests, request, partition, partition->gpu_model) &&
            (!*model || gpu_model_matches(model, partition->gpu_model)) &&
            request_suits(request, partition, &limit_s, error))
            widen(core, request, partition, NULL, limit_s, quote);
}

bool billing_quote(struct core *core, struct resource_request *request, Quote *quote,
                   struct error *error)
{
    *quote = (Quote)QUOTE__INIT;
    quote->currency = (char *)core->rules->currency;
    quote->least_per_hour = INT64_MAX;
    request_resolve(&core->requests, request);
    VEC_EACH (candidate, request->candidates) {
        TREE_EACH (group, &candidate->gpu_type->groups, struct gpu_group, in_gpu_type) {
            if (!fit_query_allows(&(struct fit_query){.request = request}, group))
                continue;
            widen(core, request, candidate->partition, group, candidate->limit_s, quote);
            /* Only a whole node's price depends on the node. */
            if (!request->wanted->all_cpus)
                break;
        }
    }
    if (quote->least_per_hour != INT64_MAX)
        return true;
    fit_explain(&core->cluster, request, error);
    quote_by_rules(core, request, quote, error);
    if (!core->rules->partitions.len)
        quote->least_per_hour = 0;
    return quote->least_per_hour != INT64_MAX;
}

#include "broker/core/fit/accounts.h"

#include <string.h>
#include <utlist.h>

#include "base/clock.h"
#include "broker/core/model/measured_time.h"
#include "proto/model/cost.h"

static int purses_by_name(const struct tree_node *a, const struct tree_node *b)
{
    return strcmp(CONTAINER_OF(a, struct purse, in_core)->name,
                  CONTAINER_OF(b, struct purse, in_core)->name);
}

struct purse *core_purse(struct core *core, const char *name)
{
    struct purse probe = {0};

    snprintf(probe.name, sizeof(probe.name), "%s", name);

    struct purse *account =
        TREE_ITEM(tree_seek(&core->purses, &probe.in_core, purses_by_name), struct purse, in_core);

    if (!account || strcmp(account->name, probe.name) != 0) {
        account = xcalloc(1, sizeof(*account));
        *account = probe;
        tree_insert(&core->purses, &account->in_core, purses_by_name);
    }
    return account;
}

void billing_free(struct core *core)
{
    struct purse *account;

    while ((account = TREE_ITEM(tree_first(&core->purses), struct purse, in_core))) {
        tree_remove(&core->purses, &account->in_core);
        free(account);
    }
}

int64_t core_post(struct core *core, const char *name, int64_t amount)
{
    struct purse *account = core_purse(core, name);

    core->changed = true;
    return account->balance = MIN(MAX(account->balance + amount, -INT64_MAX / 2), INT64_MAX / 2);
}

int64_t purse_accruing(const struct purse *account, int64_t now_us)
{
    const struct run *run;
    int64_t amount = 0;

    DL_FOREACH2 (account->runs, run, next_in_purse) {
        JobRecord record = measures_record(run, now_us);

        amount = MIN(amount + bill_until(&record, NEVER_US), MONEY_MOST);
    }
    return amount;
}

void billing_open(struct core *core, struct run *run)
{
    if (!bill_per_hour(run->record->terms))
        return;
    run->purse = core_purse(core, run->record->terms->account);
    DL_APPEND2(run->purse->runs, run, prev_in_purse, next_in_purse);
}

void billing_close(struct run *run)
{
    if (!run->purse)
        return;
    DL_DELETE2(run->purse->runs, run, prev_in_purse, next_in_purse);
    run->purse->accrued_at_us = 0;
}

const char *billing_account_name(const struct core *core, const struct job *job)
{
    return rules_account(core->rules, job->submission->user->name, job->demand->wanted->account);
}

bool billing_is_broke(struct core *core, const struct job *job, int64_t now_us)
{
    if (!core->rules->prepaid)
        return false;

    struct purse *account = core_purse(core, billing_account_name(core, job));

    /* A pass or a listing asks about many jobs at one time. */
    if (account->accrued_at_us != now_us) {
        account->accrued = purse_accruing(account, now_us);
        account->accrued_at_us = now_us;
    }
    return account->balance <= account->accrued;
}

/* Cores that it did not ask for never count for more than its GPUs. */
static uint32_t equivalents(const struct core *core, const struct partition *partition,
                            const Resources *wanted, const struct bank *bank)
{
    struct amount ratio = {1, partition->cpus_per_gpu};
    uint32_t cpus = wanted->all_cpus && bank ? bank->node->inventory->cpus : wanted->cpus;

    if (!ratio.cpus && *partition->name)
        ratio = core->cluster.partition_totals[partition - core->rules->partitions.items];
    return bill_gpu_equivalents(wanted->gpus, cpus ? cpus : !wanted->gpus, ratio.gpus, ratio.cpus);
}

Terms billing_terms(const struct core *core, const struct job *job, const struct spot *spot)
{
    const struct offer *offer = demand_offer(job->demand, spot->bank->pool);
    Terms terms = TERMS__INIT;

    terms.partition = (char *)offer->partition->name;
    terms.qos = (char *)job->demand->qos->name;
    terms.account = (char *)billing_account_name(core, job);
    terms.time_limit_s = offer->limit_s;
    terms.price = offer->partition->price;
    terms.gpu_equivalents = equivalents(core, offer->partition, job->demand->wanted, spot->bank);
    return terms;
}

static void widen(const struct core *core, const struct demand *demand,
                  const struct partition *partition, const struct bank *bank, uint32_t limit_s,
                  Quote *quote)
{
    int64_t per_hour = bill_per_hour(
        &(Terms){.price = partition->price,
                 .gpu_equivalents = equivalents(core, partition, demand->wanted, bank)});

    quote->least_per_hour = MIN(quote->least_per_hour, per_hour);
    quote->most_per_hour = MAX(quote->most_per_hour, per_hour);
    if (per_hour && !limit_s)
        quote->most_in_all = -1;
    else if (quote->most_in_all >= 0)
        quote->most_in_all = MAX(quote->most_in_all, money_for(per_hour, limit_s * SECOND_US));
}

/* For partitions whose nodes have not joined. */
static void quote_by_rules(struct core *core, const struct demand *demand, Quote *quote,
                           struct error *error)
{
    const char *model = demand->wanted->gpu_model;
    uint32_t limit_s;

    VEC_EACH (partition, core->rules->partitions)
        if (demand_allows_partition(&core->demands, demand, partition, partition->gpu_model) &&
            (!*model || gpu_model_matches(model, partition->gpu_model)) &&
            demand_suits(demand, partition, &limit_s, error))
            widen(core, demand, partition, NULL, limit_s, quote);
}

bool core_quote(struct core *core, struct demand *demand, Quote *quote, struct error *error)
{
    *quote = (Quote)QUOTE__INIT;
    quote->currency = (char *)core->rules->currency;
    quote->least_per_hour = INT64_MAX;
    demand_resolve(&core->demands, demand);
    VEC_EACH (offer, demand->offers) {
        TREE_EACH (bank, &offer->pool->banks, struct bank, in_pool) {
            if (!ask_allows(&(struct ask){.demand = demand}, bank))
                continue;
            widen(core, demand, offer->partition, bank, offer->limit_s, quote);
            /* Only a whole node's price depends on the node. */
            if (!demand->wanted->all_cpus)
                break;
        }
    }
    if (quote->least_per_hour != INT64_MAX)
        return true;
    fit_explain(&core->cluster, demand, error);
    quote_by_rules(core, demand, quote, error);
    if (!core->rules->partitions.len)
        quote->least_per_hour = 0;
    return quote->least_per_hour != INT64_MAX;
}

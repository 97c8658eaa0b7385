#include "broker/core/explain/site_limits.h"

#include <inttypes.h>
#include <string.h>

#include "broker/core/fit/accounts.h"
#include "broker/core/fit/admission.h"
#include "broker/core/fit/limits.h"
#include "proto/model/money.h"

static const char *describe_funds(struct core *core, const struct fit_query *query,
                                  const struct site *site, struct arena *arena)
{
    const struct billing_account *account = billing_payer(core, site, query);
    const char *at = sites_at(&core->cluster.sites, site, arena);

    return arena_printf(
        arena,
        "Account %s has %s left%s after the cost of its running jobs. An operator%s can add money "
        "with 'gpool admin credit %s AMOUNT'.",
        fit_query_spells(query, account->name).text,
        money_label(account->balance - billing_account_accruing(account, query->now_us),
                    core->rules->currency)
            .text,
        at, *at ? " of that site" : "", site_spells(site, account->name).text);
}

static const char *describe_refusal(struct core *core, struct job *job,
                                    const struct fit_query *query, const struct site *site,
                                    struct arena *arena)
{
    struct error cause;

    /* If no site takes the job, the caller gives all their causes together. */
    if (query->limit == LIMIT_REFUSED || !job->request->candidates.len ||
        admission_site_allows(core, site, query->user, job->request, &cause))
        return NULL;
    return text_starts_with(cause.text, "site ")
               ? arena_printf(arena, "S%s.", cause.text + 1)
               : arena_printf(arena, "It cannot run%s: %s.",
                              sites_at(&core->cluster.sites, site, arena), cause.text);
}

const char *site_limits_describe(struct core *core, struct job *job, const struct fit_query *query,
                                 const struct site *site, struct arena *arena)
{
    struct site_qos where = {site, request_qos(job->request, site)};
    struct qos_usage usage = limits_usage(query->user, where);
    struct name_text name = fit_query_spells(query, query->user->name);
    const char *user = name.text, *at = sites_at(&core->cluster.sites, site, arena),
               *there = *at ? " there" : "";
    const struct qos *qos = where.qos;
    const struct job *first;

    switch (limits_at_site(query, site)) {
    case LIMIT_RUNNING_JOBS:
        return arena_printf(arena,
                            "QoS %s%s allows each user %u running job%s, and %s already has %u%s.",
                            qos->name, at, qos_most_running(qos), plural(qos_most_running(qos)),
                            user, usage.running, there);
    case LIMIT_GPUS:
        return arena_printf(
            arena,
            "QoS %s%s allows each user %u GPU%s. %s is using %u%s, and this job needs %u more.",
            qos->name, at, qos->max_gpus_per_user, plural(qos->max_gpus_per_user), user, usage.gpus,
            there, job->request->wanted->gpus);
    case LIMIT_OVERTAKING:
        first = limits_overtaken_job(core, query, where);
        return arena_printf(arena,
                            "QoS %s%s allows each user %u GPUs. %s's job %" PRIu64
                            " needs %u of them, and must start before this one.",
                            qos->name, at, qos->max_gpus_per_user, user, first->id,
                            first->request->wanted->gpus);
    case LIMIT_FUNDS:
        return describe_funds(core, query, site, arena);
    case LIMIT_REFUSED:
        return describe_refusal(core, job, query, site, arena);
    default:
        return NULL;
    }
}

static int by_limit(const void *a, const void *b)
{
    return COMPARE((*(struct run *const *)a)->limit_us, (*(struct run *const *)b)->limit_us);
}

/* Returns when enough of the user's jobs in this QoS must have ended for the job to start. */
static int64_t own_ends_us(const struct fit_query *query, struct site_qos where)
{
    VEC(struct run *) runs = {0};
    struct qos_usage ended = {0}; /* wraps below 0, so that adding it subtracts */
    int64_t end_us = NEVER_US;

    TREE_EACH (own, &query->user->running, struct job, in_user)
        if (site_qos_equal(own->run->counted_in, where))
            VEC_PUSH(runs, own->run);
    if (runs.len)
        qsort(runs.items, runs.len, sizeof(struct run *), by_limit);
    VEC_EACH (run, runs) {
        ended.running--;
        ended.gpus -= (*run)->job->request->wanted->gpus;
        if (!limits_passed(query, where, ended))
            end_us = MIN(end_us, (*run)->limit_us);
    }
    VEC_FREE(runs);
    return end_us;
}

int64_t site_limits_lift_us(const struct fit_query *query, const struct candidate *candidate)
{
    enum limit limit = fit_query_limit_on(query, candidate);

    if (limit == LIMIT_RUNNING_JOBS || limit == LIMIT_GPUS)
        return own_ends_us(query, candidate_site_qos(candidate));
    return limit ? NEVER_US : 0;
}

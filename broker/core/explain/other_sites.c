#include "broker/core/explain/other_sites.h"

#include "base/buffer.h"
#include "broker/core/fit/limits.h"

void other_sites_each(struct core *core, const struct ask *ask,
                      void (*visit)(void *context, const char *site, const struct ask *there),
                      void *context)
{
    const struct demand *demand = ask->demand;

    VEC_EACH (site, core->cluster.sites.all) {
        if (demand_allows_site(demand, *site) ||
            (*site != demand->origin && !site_loan(*site, demand->origin)))
            continue;

        Reach reach = *demand->reach;

        reach.sites = (char *[]){(*site)->name};
        reach.n_sites = 1;

        struct demand *moved = demand_get(&core->demands, demand->wanted, &reach);
        struct ask there = quotas_ask_anew(core, ask->user->id, moved, ask->now_us);

        visit(context, (*site)->name, &there);
        demand_release(&core->demands, moved);
    }
}

static void list_if_it_could_hold(void *names, const char *site, const struct ask *there)
{
    if (quotas_binding(there) != LIMIT_RULES_CHANGED && fit_ever(there, false))
        buffer_printf(names, "%s%s", ((struct buffer *)names)->len ? "," : "", site);
}

void other_sites_advise(struct core *core, uint32_t user_id, struct demand *demand, int64_t now_us,
                        struct error *message)
{
    struct ask ask = quotas_ask_anew(core, user_id, demand, now_us);
    struct buffer names = {0};

    if (!fit_ever(&(struct ask){.demand = demand}, false))
        other_sites_each(core, &ask, list_if_it_could_hold, &names);
    if (names.len)
        error_set(message, "%s; it could run at another site if submitted with --site %s",
                  message->text, names.data);
    buffer_free(&names);
}

bool other_sites_explain_misfit(struct core *core, const struct job *job, int64_t now_us,
                                struct error *message)
{
    demand_resolve(&core->demands, job->demand);
    if (fit_ever(&(struct ask){.demand = job->demand}, false))
        return false;
    fit_explain(&core->cluster, job->demand, message);
    other_sites_advise(core, job->submission->user->id, job->demand, now_us, message);
    return true;
}

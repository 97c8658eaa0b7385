#include "broker/core/explain/other_sites.h"

#include "base/buffer.h"
#include "broker/core/fit/admission.h"
#include "broker/core/fit/fit.h"
#include "broker/core/fit/job_query.h"
#include "broker/core/fit/never_fits.h"

void other_sites_each(struct core *core, const struct fit_query *query,
                      void (*visit)(void *context, const char *site, const struct fit_query *there),
                      void *context)
{
    const struct resource_request *request = query->request;

    VEC_EACH (site, core->cluster.sites.all) {
        if (request_allows_site(request, *site) ||
            (*site != request->origin && !site_loan(*site, request->origin)))
            continue;

        struct resource_request *moved = request_at_site(&core->requests, request, (*site)->name);
        struct fit_query there = fit_query_for_new_job(core, query->user->id, moved, query->now_us);

        visit(context, (*site)->name, &there);
        request_release(&core->requests, moved);
    }
}

static void list_if_it_could_hold(void *names, const char *site, const struct fit_query *there)
{
    struct fit_query unlimited = fit_query_without_limits(*there);

    if (there->limit != LIMIT_REFUSED && fit_ever(&unlimited, false))
        buffer_printf(names, "%s%s", ((struct buffer *)names)->len ? "," : "", site);
}

void other_sites_advise(struct core *core, uint32_t user_id, struct resource_request *request,
                        int64_t now_us, struct error *message)
{
    struct fit_query query = fit_query_for_new_job(core, user_id, request, now_us);
    struct buffer names = {0};
    struct error refusal;

    if (!fit_ever(&(struct fit_query){.request = request}, false) ||
        !admission_allows(core, query.user, request, NULL, &refusal))
        other_sites_each(core, &query, list_if_it_could_hold, &names);
    if (names.len)
        error_set(message, "%s; it could run at another site if submitted with --site %s",
                  message->text, names.data);
    buffer_free(&names);
}

bool other_sites_explain_misfit(struct core *core, const struct job *job, int64_t now_us,
                                struct error *message)
{
    request_resolve(&core->requests, job->request);
    if (fit_ever(&(struct fit_query){.request = job->request}, false))
        return false;
    never_fits_explain(&core->requests, job->request, message);
    other_sites_advise(core, job->submission->user->id, job->request, now_us, message);
    return true;
}

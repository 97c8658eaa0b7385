/* Tells users why their jobs wait, and what a job would cost. */
#include <inttypes.h>
#include <string.h>

#include "broker/core/explain/other_sites.h"
#include "broker/core/explain/reasons.h"
#include "broker/core/explain/why.h"
#include "broker/core/fit/accounts.h"
#include "broker/core/fit/admission.h"
#include "broker/core/fit/job_query.h"
#include "broker/core/fit/limits.h"
#include "broker/core/jobs/dependencies.h"
#include "broker/core/query.h"
#include "broker/core/queue/queue.h"

const char *core_wait_reason(struct core *core, struct job *job, int64_t now_us)
{
    queue_refresh(&core->queue, now_us);
    return reasons_for_waiting(core, job, now_us);
}

const char *core_blocked_cause(const struct core *core, const struct job *job, struct arena *arena)
{
    return job_is_blocked(job) ? dependency_sets_cause(core, arena, job) : NULL;
}

/* Returns the words for a reason that keeps a job back by more than the queue does, or NULL. */
static const char *clause_for(const char *reason)
{
    static const struct {
        const char *reason, *clause;
    } obstacles[] = {
        {"JobHeldUser", "it is held until 'gpool release'"},
        {"Restored", "the broker was restored, and not every node has reported what it ran"},
        {"PartitionConfig", "the rules or nodes have changed, and no longer allow it"},
        {"InsufficientFunds", "its account has no money left"},
        {"ReqNodeNotAvail", "no node that could hold it takes jobs"},
        {"NotLent", "no node that could hold it is lent to it now"},
        {"NoDiskSpace", "the nodes that could hold it have no room for its files"},
        {"NoDirectory", "the nodes that could hold it lack its directory, and it sends no files"}};

    for (size_t i = 0; i < ARRAY_LEN(obstacles); i++)
        if (strcmp(reason, obstacles[i].reason) == 0)
            return obstacles[i].clause;
    return NULL;
}

/* Warns of a job that no site will start for lack of money, or that must leave its user's site. */
static const char *rules_warning(struct core *core, const struct fit_query *query,
                                 struct arena *arena)
{
    const struct resource_request *request = query->request;
    struct error refusal;

    VEC_EACH (candidate, request->candidates)
        if (query->limit == LIMIT_FUNDS && fit_query_limit_on(query, candidate) == LIMIT_FUNDS)
            return arena_printf(
                arena,
                "account %s has no money left%s, so the job waits for a top-up; see "
                "'gpool balance'",
                billing_payer(core, candidate->gpu_type->site, query)->name,
                sites_at(&core->cluster.sites, candidate->gpu_type->site, arena));
    if (request->origin && request->reach->n_sites != 1 &&
        request_allows_site(request, request->origin) &&
        !limits_allow_job(request->origin, query->user, request, &refusal))
        return arena_printf(arena, "it can run only at another site, since at site %s, %s",
                            request->origin->name, refusal.text);
    return "";
}

const char *core_submit_warning(struct core *core, uint64_t job_id, int64_t now_us,
                                struct arena *arena)
{
    struct job *job = core_job(core, job_id);
    struct error misfit;

    if (!tree_size(&core->cluster.nodes))
        return "no worker has joined yet, so the job waits for one that can hold it";
    if (job && job_is_blocked(job))
        return arena_printf(arena, "%s; it waits until it is cancelled",
                            dependency_sets_cause(core, arena, job));
    if (!job || job->run)
        return "";
    if (other_sites_explain_misfit(core, job, now_us, &misfit))
        return arena_printf(arena, "the job waits, since %s", misfit.text);

    struct fit_query query = fit_query_for_job(core, job, now_us);
    const char *reason =
        job->phase == PHASE_WAITING ? reasons_for_unusable_nodes(core, job->request, &query) : NULL;

    return reason ? arena_printf(arena, "it waits, since %s; see 'gpool why %" PRIu64 "'",
                                 clause_for(reason), job_id)
                  : rules_warning(core, &query, arena);
}

/* Follows the job's dependencies to the first job that is not itself just waiting for another. */
static struct job *first_in_chain(const struct core *core, struct job *job)
{
    while (job->phase == PHASE_DEPENDENT && !job->is_restored) {
        const struct dependency_set *dependency_set = job->dependency_set;
        struct job *awaited = NULL;

        for (size_t i = 0; !awaited && i < dependency_set->dependency_count; i++)
            if (dependency_set->dependencies[i].tracker->state == DEPENDENCY_STATE_OPEN)
                awaited = core_job(core, dependency_set->dependencies[i].tracker->job_id);
        if (!awaited)
            break;
        job = awaited;
    }
    return job;
}

static const char *obstacle_of(struct core *core, struct job *job, int64_t now_us)
{
    if (job->is_restored)
        return "it comes from a backup, and waits for 'gpool release'";

    const char *reason = core_wait_reason(core, job, now_us);

    /* Just after the broker has started, its nodes have not had the time to connect. */
    return job->phase == PHASE_WAITING && core->startup_grace_until_us ? NULL : clause_for(reason);
}

const char *core_wait_notice(struct core *core, struct job *job, int64_t now_us, int64_t steady_us,
                             struct arena *arena)
{
    struct job *first = first_in_chain(core, job);
    const struct node *node = first->run ? first->run->node : NULL;
    const char *subject =
        first == job ? arena_printf(arena, "job %" PRIu64, job->id)
                     : arena_printf(arena, "job %" PRIu64 " depends on job %" PRIu64 ", which",
                                    job->id, first->id);

    if (node)
        return node->reachable || steady_us < node->silent_since_us
                   ? NULL
                   : arena_printf(arena, "%s is on the unreachable node %s", subject,
                                  site_spells(job->request->origin, node->name).text);

    const char *obstacle = obstacle_of(core, first, now_us);

    return obstacle ? arena_printf(arena, "%s cannot start yet: %s; see 'gpool why %" PRIu64 "'",
                                   subject, obstacle, first->id)
                    : NULL;
}

void core_advise_other_sites(struct core *core, uint32_t user_id, struct resource_request *request,
                             int64_t now_us, struct error *refusal)
{
    other_sites_advise(core, user_id, request, now_us, refusal);
}

void core_explain(struct core *core, struct job *job, bool any_site, int64_t now_us,
                  struct arena *arena, Explanation *out)
{
    why_explain(core, job, any_site, now_us, arena, out);
}

bool core_quote(struct core *core, uint32_t user_id, struct resource_request *request, Quote *quote,
                struct error *error)
{
    return billing_quote(core, core_user(core, user_id), request, quote, error);
}

bool core_quote_resources(struct core *core, uint32_t user_id, const Resources *wanted,
                          const Reach *reach, Quote *quote, struct error *error)
{
    struct resource_request *request = request_get_for_new_job(&core->requests, *wanted, reach);
    bool is_priced = core_quote(core, user_id, request, quote, error);

    /* A job that is too long for every partition still gets a price, and the cause as a warning. */
    if (!is_priced && wanted->time_limit_s) {
        Resources untimed = *wanted;

        untimed.time_limit_s = 0;
        is_priced = core_quote_resources(core, user_id, &untimed, reach, quote, error);
    }
    if (is_priced && !admission_allows(core, core_user(core, user_id), request, NULL, error))
        quote->warning = error->text;
    request_release(&core->requests, request);
    return is_priced;
}

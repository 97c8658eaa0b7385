#include "broker/core/fit/limits.h"

#include "base/parse/units.h"
#include "broker/core/fit/accounts.h"
#include "broker/core/fit/fit.h"
#include "broker/core/model/membership.h"

void outline_counts_add(outline_counts *counts, struct resource_request *outline, int64_t jobs)
{
    for (size_t i = counts->len; i-- > 0;) {
        if (counts->items[i].outline != outline)
            continue;
        counts->items[i].jobs += (uint32_t)jobs;
        if (!counts->items[i].jobs)
            VEC_DROP(*counts, i);
        return;
    }
    VEC_PUSH(*counts, (struct outline_count){outline, (uint32_t)jobs});
}

void limits_count_pending(struct core *core, const struct job *job, int sign)
{
    if (job->phase != PHASE_ABSENT && job->phase != PHASE_RUNNING)
        outline_counts_add(&job->submission->user->pending,
                           request_outline(&core->requests, job->request), sign);
}

static struct qos_count *count_of(const struct user *user, struct site_qos where)
{
    VEC_EACH (count, user->qos_counts)
        if (site_qos_equal(count->where, where))
            return count;
    return NULL;
}

void limits_count_running(const struct job *job, struct site_qos where, int sign)
{
    struct user *user = job->submission->user;
    struct qos_count *count = count_of(user, where);

    if (!count) {
        VEC_PUSH(user->qos_counts, (struct qos_count){where, {1, job->request->wanted->gpus}});
        return;
    }
    count->usage.running += (uint32_t)sign;
    count->usage.gpus += (uint32_t)sign * job->request->wanted->gpus;
    if (!count->usage.running)
        VEC_DROP(user->qos_counts, count - user->qos_counts.items);
}

void limits_count_run(struct run *run, int sign)
{
    if (sign > 0)
        run->counted_in =
            (struct site_qos){run->node->site, request_qos(run->job->request, run->node->site)};
    limits_count_running(run->job, run->counted_in, sign);
}

struct qos_usage limits_usage(const struct user *user, struct site_qos where)
{
    const struct qos_count *count = count_of(user, where);

    return count ? count->usage : (struct qos_usage){0};
}

/*
 * A site without QoS or groups ignores a name that is meant for another of the job's sites. If the
 * job has no other, the site had such names when it took the job, which must not slip into another
 * QoS or account now that they are gone.
 */
static bool names_are_known(const struct site *site, const struct user *user,
                            const struct resource_request *request, struct error *error)
{
    const struct rules *rules = site->rules;
    const Resources *wanted = request->wanted;
    bool has_other_sites = request->reach->n_sites != 1;

    if (*wanted->account && (rules->groups.len || !has_other_sites) &&
        !user_named_account(user, site, wanted->account))
        return FAIL(error, "%s cannot charge the account '%s'; see 'gpool balance'",
                    site_spells(request->origin, user->name).text, wanted->account);
    if (!*wanted->qos || (!rules->qos.len && has_other_sites) || rules_qos(rules, wanted->qos) ||
        rules_alias(rules, ALIAS_QOS, wanted->qos))
        return true;
    error_set(error, "there is no QoS '%s'; the site has%s", wanted->qos,
              rules->qos.len ? "" : " none");
    VEC_EACH (qos, rules->qos)
        error_set(error, "%s%s %s", error->text, qos == rules->qos.items ? "" : ",", qos->name);
    return false;
}

bool limits_allow_job(const struct site *site, const struct user *user,
                      const struct resource_request *request, struct error *error)
{
    const struct qos *qos = request_qos(request, site);
    const Resources *wanted = request->wanted;
    const uint32_t caps[] = {qos->max_gpus_per_job, qos->max_gpus_per_user};

    if (!names_are_known(site, user, request, error))
        return false;
    if (!user_may_use_qos(user, (struct site_qos){site, qos})) {
        struct arena arena = {0};

        error_set(error, "QoS %s is only for %s; choose another with --qos", qos->name,
                  names_to_local(&arena, site_naming(request->origin), qos->users));
        arena_free(&arena);
        return false;
    }
    for (size_t i = 0; i < ARRAY_LEN(caps); i++)
        if (caps[i] && wanted->gpus > caps[i])
            return FAIL(error, "QoS %s allows %u GPU%s for each %s, and this job asks for %u",
                        qos->name, caps[i], plural(caps[i]), i ? "user" : "job", wanted->gpus);
    if (qos->max_time_s && wanted->time_limit_s > qos->max_time_s)
        return FAIL(error, "QoS %s allows jobs of up to %s, and this one asks for %s; lower -t",
                    qos->name, format_duration(qos->max_time_s).text,
                    format_duration(wanted->time_limit_s).text);
    return true;
}

enum limit limits_passed(const struct fit_query *query, struct site_qos where,
                         struct qos_usage more)
{
    struct qos_usage usage = limits_usage(query->user, where);
    uint32_t most_running = qos_most_running(where.qos), most_gpus = where.qos->max_gpus_per_user,
             gpus = query->request->wanted->gpus;

    if (most_running && usage.running + more.running >= most_running)
        return LIMIT_RUNNING_JOBS;
    return most_gpus && gpus && usage.gpus + more.gpus + gpus > most_gpus ? LIMIT_GPUS : LIMIT_NONE;
}

const struct job *limits_overtaken_job(struct core *core, const struct fit_query *query,
                                       struct site_qos where)
{
    const struct user *user = query->user;
    uint32_t most = where.qos->max_gpus_per_user, own_gpus = query->request->wanted->gpus;
    const struct job *first =
        most && own_gpus ? TREE_ITEM(tree_first(&user->waiting), struct job, in_user) : NULL;

    /* Nothing has overtaken a job that became the first only now, when the one before it started.
     */
    if (!first || first->id != user->record.head_job_id ||
        user->record.head_since_us >= query->now_us || first->request->wanted->gpus <= own_gpus)
        return NULL;

    uint32_t gpus = first->request->wanted->gpus;
    struct error refusal;

    if (limits_usage(user, where).gpus + gpus <= most ||
        request_qos(first->request, where.site) != where.qos ||
        !limits_allow_job(where.site, user, first->request, &refusal))
        return NULL;
    /* A job that has no run yet was admitted in this pass, and so has overtaken it. */
    TREE_EACH (own, &user->running, struct job, in_user)
        if (own->run && site_qos_equal(own->run->counted_in, where) &&
            own->run->record->started_us <= user->record.head_since_us)
            gpus += own->request->wanted->gpus;
    request_resolve(&core->requests, first->request);
    return gpus <= most &&
                   fit_ever(&(struct fit_query){first->request, .only_site = where.site}, true)
               ? first
               : NULL;
}

static enum limit limit_of_qos(struct core *core, const struct fit_query *query,
                               struct site_qos where)
{
    struct error refusal;

    if (!limits_allow_job(where.site, query->user, query->request, &refusal))
        return LIMIT_REFUSED;

    enum limit limit = limits_passed(query, where, (struct qos_usage){0});

    return !limit && limits_overtaken_job(core, query, where) ? LIMIT_OVERTAKING : limit;
}

/* Without a node that suits the job, only the rules themselves can be said to stop it. */
static enum limit limit_without_candidates(const struct core *core, const struct fit_query *query)
{
    struct error refusal;

    VEC_EACH (site, core->cluster.sites.all)
        if (!query->request->obstacle && request_allows_site(query->request, *site) &&
            limits_allow_job(*site, query->user, query->request, &refusal))
            return LIMIT_NONE;
    return LIMIT_REFUSED;
}

void limits_judge(struct core *core, struct fit_query *query)
{
    const struct resource_request *request = query->request;
    const struct site *judged = NULL;
    enum limit *limits = NULL, of_qos = LIMIT_NONE, first = LIMIT_NONE;

    query->limit = request->candidates.len ? LIMIT_REFUSED : limit_without_candidates(core, query);
    for (size_t i = 0; i < request->candidates.len; i++) {
        const struct candidate *candidate = &request->candidates.items[i];

        if (candidate->gpu_type->site != judged)
            of_qos = limit_of_qos(core, query, candidate_site_qos(candidate));
        judged = candidate->gpu_type->site;

        enum limit limit =
            !of_qos && candidate->partition->price && billing_is_out_of_funds(core, judged, query)
                ? LIMIT_FUNDS
                : of_qos;

        first = i ? first : limit;
        /* Mostly all candidates fare alike, and then no list is needed. */
        if (!limits && limit != first) {
            limits = ARENA_ARRAY(&core->effects_arena, enum limit, request->candidates.len);
            for (size_t before = 0; before < i; before++)
                limits[before] = first;
        }
        if (limits)
            limits[i] = limit;
        query->limit = MIN(query->limit, limit);
    }
    query->limits = limits;
}

enum limit limits_at_site(const struct fit_query *query, const struct site *site)
{
    enum limit limit = LIMIT_REFUSED;

    VEC_EACH (candidate, query->request->candidates)
        if (candidate->gpu_type->site == site)
            limit = MIN(limit, fit_query_limit_on(query, candidate));
    return limit;
}

#include "broker/core/fit/limits.h"

#include <string.h>
#include <strings.h>

#include "base/clock.h"
#include "base/parse/units.h"
#include "broker/core/fit/accounts.h"
#include "broker/core/fit/forecast.h"
#include "broker/core/fit/headroom.h"
#include "broker/core/fit/reservations.h"
#include "broker/core/model/run_times.h"
#include "broker/core/queue/queue.h"
#include "proto/model/job_spec.h"

void limits_count(const struct job *job, int sign)
{
    if (job->phase == PHASE_ABSENT)
        return;

    struct qos_usage *tally = &job->submission->user->qos_usage[job->request->qos_index];

    tally->unfinished += (uint32_t)sign;
    if (job->phase == PHASE_RUNNING) {
        tally->running += (uint32_t)sign;
        tally->gpus += (uint32_t)sign * job->request->wanted->gpus;
    }
}

/* Its estimate, else what its name has taken, else the mean of its user's last two jobs; or 0. */
static int64_t predict_us(const struct job *job, const struct run_times *learned)
{
    const UserTurn *turn = &job->submission->user->record;

    if (job->request->wanted->n_estimates)
        return request_run_s(job->request) * SECOND_US;
    if (learned)
        return run_times_typical_s(learned) * SECOND_US;
    return turn->run_before_us ? (turn->last_run_us + turn->run_before_us) / 2 : turn->last_run_us;
}

/*
 * Returns the user's first waiting job, if only jobs that overtook it keep it over the limit on
 * GPUs. No more may overtake it then, or a stream of small jobs would keep it waiting for ever.
 */
static const struct job *overtaken_job(struct core *core, const struct job *job, int64_t now_us)
{
    const struct user *user = job->submission->user;
    const struct job *first = TREE_ITEM(tree_first(&user->waiting), struct job, in_user);
    uint32_t most = job->request->qos->max_gpus_per_user;

    if (!most || !first || first->id != user->record.head_job_id ||
        first->request->qos != job->request->qos ||
        first->request->wanted->gpus <= job->request->wanted->gpus)
        return NULL;

    uint32_t gpus = first->request->wanted->gpus;

    if (user->qos_usage[job->request->qos_index].gpus + gpus <= most)
        return NULL;
    TREE_EACH (own, &user->running, struct job, in_user)
        if (own->request->qos == job->request->qos &&
            (own->run ? own->run->record->started_us : now_us) <= user->record.head_since_us)
            gpus += own->request->wanted->gpus;
    request_resolve(&core->requests, first->request);
    return gpus <= most && fit_ever(&(struct fit_query){.request = first->request}, true) ? first
                                                                                          : NULL;
}

struct fit_query limits_query(struct core *core, struct job *job, int64_t now_us)
{
    struct user *user = job->submission->user;
    const struct run_times *learned = run_times_of(core, job);
    struct fit_query query = {
        job->request,
        user,
        now_us,
        core->rules->backfill == BACKFILL_PREDICTIVE ? predict_us(job, learned) : 0,
        user,
        core->rules,
        .learned = learned,
        .waits_since_us = MAX(job->submission->submitted_us, job->request->last_start_us)};

    request_resolve(&core->requests, job->request);
    for (size_t i = user->exclusions.len; i-- > 0;)
        if (user->exclusions.items[i].until_us <= now_us)
            VEC_DROP(user->exclusions, i);
    /* If only barred nodes could hold it, it goes to one, to fail there with the cause. */
    if (!user->exclusions.len)
        query.excluded_for = NULL;
    else
        query.only_firm_exclusions = !fit_ever(&query, false);
    VEC_EACH (reservation, core->reservations)
        query.has_reservation =
            query.has_reservation || reservation_holds_for(reservation->terms, &query);
    query.only_free = billing_is_broke(core, job, now_us);
    query.yields_to = overtaken_job(core, job, now_us);
    query.headroom = headroom_choose(&core->cluster, job->request, query);
    return query;
}

struct fit_query limits_query_anew(struct core *core, uint32_t user_id,
                                   struct resource_request *request, int64_t now_us)
{
    struct submission submission = {.user = queue_user(&core->queue, user_id),
                                    .submitted_us = MAX(now_us, core->last_stamp_us + 1)};
    struct fit_query query =
        limits_query(core, &(struct job){.submission = &submission, .request = request}, now_us);

    query.only_firm_exclusions = false;
    return query;
}

static bool names_are_known(const struct rules *rules, const struct user *user,
                            const Resources *wanted, struct error *error)
{
    if (*wanted->account &&
        strcasecmp(rules_account(rules, user->name, wanted->account), wanted->account) != 0)
        return FAIL(error, "%s cannot charge the account '%s'; see 'gpool balance'", user->name,
                    wanted->account);
    if (!*wanted->qos || rules_qos(rules, wanted->qos) ||
        rules_alias(rules, ALIAS_QOS, wanted->qos))
        return true;
    error_set(error, "there is no QoS '%s'; the grid has%s", wanted->qos,
              rules->qos.len ? "" : " none");
    VEC_EACH (qos, rules->qos)
        error_set(error, "%s%s %s", error->text, qos == rules->qos.items ? "" : ",", qos->name);
    return false;
}

bool limits_allow_job(const struct rules *rules, const struct user *user,
                      const struct resource_request *request, struct error *error)
{
    const struct qos *qos = request->qos;
    const Resources *wanted = request->wanted;
    const uint32_t caps[] = {qos->max_gpus_per_job, qos->max_gpus_per_user};

    if (!names_are_known(rules, user, wanted, error))
        return false;
    if (*qos->users && !rules_list_admits(rules, qos->users, user->name))
        return FAIL(error, "QoS %s is only for %s; choose another with --qos", qos->name,
                    qos->users);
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

enum limit limits_binding_beside(const struct fit_query *query, struct qos_usage more)
{
    const struct resource_request *request = query->request;
    const struct qos_usage *tally = &query->user->qos_usage[request->qos_index];
    const struct qos *qos = request->qos;
    struct error error;

    if (!limits_allow_job(query->rules, query->user, request, &error) ||
        (!request->candidates.len && request->obstacle))
        return LIMIT_RULES_CHANGED;
    if (qos->max_running_per_user && tally->running + more.running >= qos->max_running_per_user)
        return LIMIT_RUNNING_JOBS;
    if (qos->max_gpus_per_user && request->wanted->gpus &&
        (query->yields_to ||
         tally->gpus + more.gpus + request->wanted->gpus > qos->max_gpus_per_user))
        return LIMIT_GPUS;

    bool can_pay = !query->only_free || !request->candidates.len;

    VEC_EACH (candidate, request->candidates)
        can_pay |= !candidate->partition->price && tree_size(&candidate->gpu_type->groups);
    return can_pay ? LIMIT_NONE : LIMIT_FUNDS;
}

enum limit limits_binding(const struct fit_query *query)
{
    return limits_binding_beside(query, (struct qos_usage){0});
}

/* In a list, a slip would otherwise go unnoticed. */
static bool partitions_are_known(const struct core *core, const char *list, struct error *error)
{
    char copy[GPU_MODEL_MAX_BYTES + 1], *rest = copy;

    snprintf(copy, sizeof(copy), "%s", list);
    for (const char *word;
         core->rules->partitions.len && strchr(list, ',') && (word = strsep(&rest, ","));) {
        bool known = rules_partition(core->rules, word += strspn(word, " ")) ||
                     rules_alias(core->rules, ALIAS_PARTITION, word) ||
                     strcasecmp(word, ANY_PARTITION) == 0;

        VEC_EACH (gpu_type, core->cluster.gpu_types)
            known |= gpu_model_matches(word, (*gpu_type)->model.words);
        if (!known)
            return FAIL(error, "there is no partition '%s'; see 'gpool rules'", word);
    }
    return true;
}

static bool has_nodes_for(const struct core *core, const Reach *reach)
{
    VEC_EACH (gpu_type, core->cluster.gpu_types)
        for (size_t i = 0; i < reach->n_sites; i++)
            if (tree_size(&(*gpu_type)->groups) &&
                strcmp(reach->sites[i], (*gpu_type)->site->name) == 0)
                return true;
    return !reach->n_sites && tree_size(&core->cluster.nodes);
}

bool limits_could_run(struct core *core, struct resource_request *request, struct error *error)
{
    request_resolve(&core->requests, request);
    if (!has_nodes_for(core, request->reach) ||
        fit_ever(&(struct fit_query){.request = request}, false))
        return true;
    fit_explain(&core->cluster, request, error);
    return false;
}

bool limits_may_submit(struct core *core, uint32_t user_id, struct resource_request *request,
                       uint32_t count, struct submit_tally *so_far, struct error *error)
{
    const struct user *user = queue_user(&core->queue, user_id);
    const struct qos_usage *tally = &user->qos_usage[request->qos_index];
    uint32_t most = request->qos->max_submitted_per_user,
             *added = &so_far->jobs[request->qos_index];
    struct short_text running;

    if (!partitions_are_known(core, request->wanted->partition, error) ||
        !limits_allow_job(core->rules, user, request, error) ||
        !limits_could_run(core, request, error))
        return false;
    *added += count;
    snprintf(running.text, sizeof(running.text), " (%u running)",
             request->qos->max_running_per_user);
    if (most && (uint64_t)tally->unfinished + *added > most)
        return FAIL(error,
                    "QoS %s allows each user %u job%s running plus waiting%s; you have %u running "
                    "and %u waiting, and this adds %u",
                    request->qos->name, most, plural(most),
                    request->qos->max_running_per_user ? running.text : "", tally->running,
                    tally->unfinished - tally->running, *added);
    return true;
}

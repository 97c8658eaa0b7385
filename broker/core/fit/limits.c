#include "broker/core/fit/limits.h"

#include <string.h>
#include <strings.h>

#include "base/parse/units.h"
#include "broker/core/fit/fit.h"
#include "broker/core/fit/never_fits.h"
#include "broker/core/queue/queue.h"
#include "proto/model/job_spec.h"

void limits_count(const struct job *job, int sign)
{
    if (job->phase == PHASE_ABSENT)
        return;

    struct qos_usage *usage = &job->submission->user->qos_usage[job->request->qos_index];

    usage->unfinished += (uint32_t)sign;
    if (job->phase == PHASE_RUNNING) {
        usage->running += (uint32_t)sign;
        usage->gpus += (uint32_t)sign * job->request->wanted->gpus;
    }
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
    const struct qos_usage *usage = &query->user->qos_usage[request->qos_index];
    const struct qos *qos = request->qos;
    struct error error;

    if (!limits_allow_job(query->rules, query->user, request, &error) ||
        (!request->candidates.len && request->obstacle))
        return LIMIT_RULES_CHANGED;
    if (qos->max_running_per_user && usage->running + more.running >= qos->max_running_per_user)
        return LIMIT_RUNNING_JOBS;
    if (qos->max_gpus_per_user && request->wanted->gpus &&
        (query->yields_to ||
         usage->gpus + more.gpus + request->wanted->gpus > qos->max_gpus_per_user))
        return LIMIT_GPUS;

    bool can_pay = !query->is_out_of_funds || !request->candidates.len;

    VEC_EACH (candidate, request->candidates)
        can_pay |= !candidate->partition->price && tree_size(&candidate->gpu_type->groups);
    return can_pay ? LIMIT_NONE : LIMIT_FUNDS;
}

enum limit limits_binding(const struct fit_query *query)
{
    return limits_binding_beside(query, (struct qos_usage){0});
}

/* Checks each name in a list of partitions, where a mistyped one would otherwise go unnoticed. */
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
    never_fits_explain(&core->cluster, request, error);
    return false;
}

bool limits_may_submit(struct core *core, uint32_t user_id, struct resource_request *request,
                       uint32_t count, struct submit_counts *so_far, struct error *error)
{
    const struct user *user = queue_user(&core->queue, user_id);
    const struct qos_usage *usage = &user->qos_usage[request->qos_index];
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
    if (most && (uint64_t)usage->unfinished + *added > most)
        return FAIL(error,
                    "QoS %s allows each user %u job%s running plus waiting%s; you have %u running "
                    "and %u waiting, and this adds %u",
                    request->qos->name, most, plural(most),
                    request->qos->max_running_per_user ? running.text : "", usage->running,
                    usage->unfinished - usage->running, *added);
    return true;
}

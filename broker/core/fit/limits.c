#include "broker/core/fit/limits.h"

#include <string.h>
#include <strings.h>

#include "base/clock.h"
#include "base/parse/units.h"
#include "broker/core/fit/accounts.h"
#include "broker/core/fit/forecast.h"
#include "broker/core/fit/headroom.h"
#include "broker/core/model/run_times.h"
#include "proto/model/job_spec.h"

void quotas_count(const struct job *job, int sign)
{
    if (job->phase == PHASE_ABSENT)
        return;

    struct tally *tally = &job->submission->user->tallies[job->demand->qos_index];

    tally->unfinished += (uint32_t)sign;
    if (job->phase == PHASE_RUNNING) {
        tally->running += (uint32_t)sign;
        tally->gpus += (uint32_t)sign * job->demand->wanted->gpus;
    }
}

/* Its estimate, else what its name has taken, else the mean of its user's last two jobs; or 0. */
static int64_t predict_us(const struct job *job, const struct run_times *learned)
{
    const UserTurn *turn = &job->submission->user->turn;

    if (job->demand->wanted->n_estimates)
        return demand_run_s(job->demand) * SECOND_US;
    if (learned)
        return forecast_learned_s(learned) * SECOND_US;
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
    uint32_t most = job->demand->qos->max_gpus_per_user;

    if (!most || !first || first->id != user->turn.head_job_id ||
        first->demand->qos != job->demand->qos ||
        first->demand->wanted->gpus <= job->demand->wanted->gpus)
        return NULL;

    uint32_t gpus = first->demand->wanted->gpus;

    if (user->tallies[job->demand->qos_index].gpus + gpus <= most)
        return NULL;
    TREE_EACH (own, &user->running, struct job, in_user)
        if (own->demand->qos == job->demand->qos &&
            (own->run ? own->run->record->started_us : now_us) <= user->turn.head_since_us)
            gpus += own->demand->wanted->gpus;
    demand_resolve(&core->demands, first->demand);
    return gpus <= most && fit_ever(&(struct ask){.demand = first->demand}, true) ? first : NULL;
}

struct ask quotas_ask(struct core *core, struct job *job, int64_t now_us)
{
    struct user *user = job->submission->user;
    const struct run_times *learned = run_times_of(core, job);
    struct ask ask = {job->demand,
                      user,
                      now_us,
                      core->rules->backfill == BACKFILL_PREDICTIVE ? predict_us(job, learned) : 0,
                      user,
                      core->rules,
                      .learned = learned,
                      .waits_since_us =
                          MAX(job->submission->submitted_us, job->demand->last_start_us)};

    demand_resolve(&core->demands, job->demand);
    for (size_t i = user->bars.len; i-- > 0;)
        if (user->bars.items[i].until_us <= now_us)
            VEC_DROP(user->bars, i);
    /* If only barred nodes could hold it, it goes to one, to fail there with the cause. */
    if (!user->bars.len)
        ask.barred = NULL;
    else
        ask.only_firm_bars = !fit_ever(&ask, false);
    VEC_EACH (booking, core->bookings)
        ask.has_booking = ask.has_booking || booking_holds_for(booking->terms, &ask);
    ask.only_free = billing_is_broke(core, job, now_us);
    ask.yields_to = overtaken_job(core, job, now_us);
    ask.headroom = headroom_choose(&core->cluster, job->demand, ask);
    return ask;
}

struct ask quotas_ask_anew(struct core *core, uint32_t user_id, struct demand *demand,
                           int64_t now_us)
{
    struct submission submission = {.user = queue_user(&core->queue, user_id),
                                    .submitted_us = MAX(now_us, core->last_stamp_us + 1)};
    struct ask ask =
        quotas_ask(core, &(struct job){.submission = &submission, .demand = demand}, now_us);

    ask.only_firm_bars = false;
    return ask;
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

bool quotas_allow_job(const struct rules *rules, const struct user *user,
                      const struct demand *demand, struct error *error)
{
    const struct qos *qos = demand->qos;
    const Resources *wanted = demand->wanted;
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

enum limit quotas_binding_beside(const struct ask *ask, struct tally more)
{
    const struct demand *demand = ask->demand;
    const struct tally *tally = &ask->user->tallies[demand->qos_index];
    const struct qos *qos = demand->qos;
    struct error error;

    if (!quotas_allow_job(ask->rules, ask->user, demand, &error) ||
        (!demand->offers.len && demand->obstacle))
        return LIMIT_RULES_CHANGED;
    if (qos->max_running_per_user && tally->running + more.running >= qos->max_running_per_user)
        return LIMIT_RUNNING_JOBS;
    if (qos->max_gpus_per_user && demand->wanted->gpus &&
        (ask->yields_to || tally->gpus + more.gpus + demand->wanted->gpus > qos->max_gpus_per_user))
        return LIMIT_GPUS;

    bool can_pay = !ask->only_free || !demand->offers.len;

    VEC_EACH (offer, demand->offers)
        can_pay |= !offer->partition->price && tree_size(&offer->pool->banks);
    return can_pay ? LIMIT_NONE : LIMIT_FUNDS;
}

enum limit quotas_binding(const struct ask *ask)
{
    return quotas_binding_beside(ask, (struct tally){0});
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

        VEC_EACH (pool, core->cluster.pools)
            known |= gpu_model_matches(word, (*pool)->model.words);
        if (!known)
            return FAIL(error, "there is no partition '%s'; see 'gpool rules'", word);
    }
    return true;
}

bool core_may_submit(struct core *core, uint32_t user_id, const struct job_order *order,
                     uint32_t count, struct intake_tally *so_far, struct error *error)
{
    const struct user *user = queue_user(&core->queue, user_id);
    struct demand *demand = order->demand;
    const struct tally *tally = &user->tallies[demand->qos_index];
    uint32_t most = demand->qos->max_submitted_per_user, *added = &so_far->jobs[demand->qos_index];
    struct short_text running;

    if (!partitions_are_known(core, demand->wanted->partition, error) ||
        !quotas_allow_job(core->rules, user, demand, error) || !core_could_run(core, order, error))
        return false;
    *added += count;
    snprintf(running.text, sizeof(running.text), " (%u running)",
             demand->qos->max_running_per_user);
    if (most && (uint64_t)tally->unfinished + *added > most)
        return FAIL(error,
                    "QoS %s allows each user %u job%s running plus waiting%s; you have %u running "
                    "and %u waiting, and this adds %u",
                    demand->qos->name, most, plural(most),
                    demand->qos->max_running_per_user ? running.text : "", tally->running,
                    tally->unfinished - tally->running, *added);
    return true;
}

#include "broker/core/fit/job_query.h"

#include "broker/core/fit/fit.h"
#include "broker/core/fit/limits.h"
#include "broker/core/fit/reservations.h"
#include "broker/core/model/run_times.h"
#include "broker/core/queue/queue.h"

enum headroom headroom_choose(const struct cluster *cluster, struct resource_request *request,
                              struct fit_query query)
{
    if (request->wanted->gpus)
        return HEADROOM_NONE;
    /*
     * A search that finds nothing visits every node, so its result is cached until the nodes
     * change.
     */
    if (request->headroom_version != cluster->nodes_version) {
        request->headroom_version = cluster->nodes_version;
        request->fits_beside_headroom =
            fit_ever(&(struct fit_query){request, .headroom = HEADROOM_ALL_GPUS}, true);
    }
    if (query.limit)
        query = fit_query_without_limits(query);
    query.headroom = HEADROOM_ALL_GPUS;
    return request->fits_beside_headroom && fit_ever(&query, true) ? HEADROOM_ALL_GPUS
                                                                   : HEADROOM_ONE_GPU;
}

/*
 * Predicts the run time from the job's estimate, or else from earlier jobs of its name, or else
 * from its user's last two jobs. Returns 0 if there is none of these.
 */
static int64_t predict_us(const struct job *job, const struct run_times *learned)
{
    const UserRecord *record = &job->submission->user->record;

    if (job->request->wanted->n_estimates)
        return request_run_s(job->request) * SECOND_US;
    if (learned)
        return run_times_typical_s(learned) * SECOND_US;
    return record->run_before_us ? (record->last_run_us + record->run_before_us) / 2
                                 : record->last_run_us;
}

struct fit_query fit_query_for_job(struct core *core, struct job *job, int64_t now_us)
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
    /*
     * If only excluded nodes could run the job, it is sent to one, so that it fails with the cause.
     */
    if (!user->exclusions.len)
        query.excluded_for = NULL;
    else
        query.only_firm_exclusions = !fit_ever(&query, false);
    VEC_EACH (reservation, core->reservations)
        query.has_reservation =
            query.has_reservation ||
            (reservation->site &&
             reservation_holds_for(reservation->terms, reservation->site, &query));
    limits_judge(core, &query);
    query.headroom = headroom_choose(&core->cluster, job->request, query);
    return query;
}

struct fit_query fit_query_for_new_job(struct core *core, uint32_t user_id,
                                       struct resource_request *request, int64_t now_us)
{
    struct submission submission = {.user = queue_user(&core->queue, user_id),
                                    .submitted_us = MAX(now_us, core->last_stamp_us + 1)};
    struct fit_query query = fit_query_for_job(
        core, &(struct job){.submission = &submission, .request = request}, now_us);

    query.only_firm_exclusions = false;
    return query;
}

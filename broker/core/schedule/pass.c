#include "broker/core/schedule/pass.h"

#include "broker/core/fit/backfill.h"
#include "broker/core/fit/fit.h"
#include "broker/core/fit/job_query.h"
#include "broker/core/fit/limits.h"
#include "broker/core/fit/node_filter.h"
#include "broker/core/jobs/lifecycle.h"
#include "broker/core/queue/queue.h"

struct fit_query pass_query(const struct pass *pass, struct job *job)
{
    struct fit_query query = fit_query_for_job(pass->core, job, pass->now_us);

    query.round = pass->round;
    query.levels = pass->levels;
    if (query.headroom == HEADROOM_ALL_GPUS)
        VEC_EACH (candidate, query.request->candidates)
            gpu_type_index_spare_cpus(candidate->gpu_type);
    return query;
}

struct fit_query pass_begin_turn(struct pass *pass, struct job *job)
{
    request_resolve(&pass->core->requests, job->request);
    pass->levels = queue_levels_due(&pass->core->queue, job);
    return pass_query(pass, job);
}

void pass_start_admitted(struct pass *pass)
{
    struct admitted_jobs *admitted = &pass->admitted;

    placement_optimize(admitted);
    for (size_t i = 0; i < admitted->count; i++) {
        struct admitted_job *entry = &admitted->jobs[i];

        /*
         * Give back the provisional allocation, which the run takes again. What it took from
         * backfill holds is not given back.
         */
        gpu_group_take(entry->allocation.group,
                       amount_minus((struct amount){0}, entry->allocation.amount));
        allocation_choose_devices(&entry->allocation, &pass->core->effects_arena);
        limits_count_running(entry->job, entry->counted_in, -1);
        job_start(pass->core, entry->job, &entry->query, &entry->allocation);
    }
    admitted->count = admitted->repacks = 0;
    pass->admitted_sites = 0;
}

static void claim(struct pass *pass, struct gpu_type *gpu_type, const struct fit_query *query)
{
    if (gpu_type->claimed)
        return;
    gpu_type->claimed = true;
    gpu_type->claimant = query->user;
    VEC_PUSH(pass->claimed, gpu_type);
}

void pass_make_holds(struct pass *pass)
{
    VEC_EACH (query, pass->blocked) {
        if (pass->core->rules->backfill != BACKFILL_OFF) {
            struct gpu_group *group = backfill_hold_for(query, pass->now_us);

            if (group) {
                VEC_PUSH(pass->held, group);
                claim(pass, group->gpu_type, query);
            }
        } else if (fit_ever(query, true)) {
            VEC_EACH (candidate, query->request->candidates)
                if (!node_filter_denies_all(query, candidate))
                    claim(pass, candidate->gpu_type, query);
        }
    }
    pass->blocked.len = 0;
}

bool pass_hold_room(struct pass *pass, const struct fit_query *query, int64_t until_us)
{
    struct allocation allocation;

    if (query->request->wanted->gpus <= 1)
        return true;
    VEC_EACH (candidate, query->request->candidates) {
        if (candidate->gpu_type->claimed || !fit_now(query, candidate->gpu_type, &allocation) ||
            allocation.group->hold.active)
            continue;
        allocation.group->hold = (struct backfill_hold){
            true, until_us, amount_minus(gpu_group_free(allocation.group), allocation.amount),
            query->user};
        VEC_PUSH(pass->held, allocation.group);
        claim(pass, candidate->gpu_type, query);
        return true;
    }
    return false;
}

static bool has_capped_loan(const struct fit_query *query)
{
    VEC_EACH (candidate, query->request->candidates)
        if (candidate->loan && candidate->loan->terms->gpus)
            return true;
    return false;
}

/*
 * Counts the job against its user's limits at the site where it has been put. If any of its sites
 * has such a limit, the job must stay at that one, or the counts of later jobs would be wrong.
 */
static void count_admitted(struct admitted_job *entry)
{
    const struct resource_request *request = entry->query.request;

    entry->counted_in =
        candidate_site_qos(request_candidate(request, entry->allocation.group->gpu_type));
    limits_count_running(entry->job, entry->counted_in, 1);
    VEC_EACH (candidate, request->candidates)
        if (qos_most_running(candidate_qos(candidate)) ||
            candidate_qos(candidate)->max_gpus_per_user)
            entry->query.only_site = entry->counted_in.site;
}

bool pass_admit(struct pass *pass, struct job *job, const struct fit_query *query)
{
    if (!placement_admit(&pass->admitted, job, query))
        return false;
    count_admitted(&pass->admitted.jobs[pass->admitted.count - 1]);
    pass->admitted_sites |= job->request->site_bits;
    queue_note_start(&pass->core->queue, job, pass->now_us);
    job->request->last_start_us = pass->now_us;
    pass->has_lent |= pass->round == ROUND_SECOND;
    job_set_phase(pass->core, job, PHASE_RUNNING);
    /*
     * What is left of a reservation or a loan is counted from runs, so such a job starts at once.
     */
    if (pass->admitted.count == MOST_ADMITTED_JOBS || query->has_reservation ||
        has_capped_loan(query))
        pass_start_admitted(pass);
    return true;
}

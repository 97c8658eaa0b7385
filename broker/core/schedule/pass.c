#include "broker/core/schedule/pass.h"

#include "broker/core/fit/backfill.h"
#include "broker/core/fit/fit.h"
#include "broker/core/fit/job_query.h"
#include "broker/core/fit/lending.h"
#include "broker/core/jobs/lifecycle.h"
#include "broker/core/queue/queue.h"

struct fit_query pass_query(const struct pass *pass, struct job *job)
{
    struct fit_query query = fit_query_for_job(pass->core, job, pass->now_us);

    query.round = pass->round;
    if (query.headroom == HEADROOM_ALL_GPUS)
        VEC_EACH (candidate, query.request->candidates)
            gpu_type_index_spare_cpus(candidate->gpu_type);
    return query;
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
        job_start(pass->core, entry->job, &entry->query, &entry->allocation);
    }
    admitted->count = admitted->repacks = 0;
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
                if (!lending_denies_candidate(query, candidate))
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

bool pass_admit(struct pass *pass, struct job *job, const struct fit_query *query)
{
    if (!placement_admit(&pass->admitted, job, query))
        return false;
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

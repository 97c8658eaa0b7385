#include "broker/core/schedule/pass.h"

#include "broker/core/fit/backfill.h"
#include "broker/core/fit/lending.h"
#include "broker/core/fit/limits.h"
#include "broker/core/jobs/lifecycle.h"
#include "broker/core/queue/queue.h"

struct fit_query pass_query(const struct pass *pass, struct job *job)
{
    struct fit_query query = limits_query(pass->core, job, pass->now_us);

    query.round = pass->round;
    if (query.headroom == HEADROOM_ALL_GPUS)
        VEC_EACH (candidate, query.request->candidates)
            gpu_type_index_spare_cpus(candidate->gpu_type);
    return query;
}

void pass_start_group(struct pass *pass)
{
    struct group *group = &pass->group;

    group_place(group);
    for (size_t i = 0; i < group->count; i++) {
        struct placing *placing = &group->jobs[i];

        /* The run takes over the provisional spot; the reservations' spare stays spent. */
        gpu_group_take(placing->allocation.group,
                       amount_minus((struct amount){0}, placing->allocation.amount));
        allocation_choose_devices(&placing->allocation, &pass->core->effects_arena);
        job_start(pass->core, placing->job, &placing->query, &placing->allocation);
    }
    group->count = group->repacks = 0;
}

void pass_claim(struct pass *pass, struct gpu_type *gpu_type, const struct fit_query *query)
{
    if (gpu_type->claimed)
        return;
    gpu_type->claimed = true;
    gpu_type->claimant = query->user;
    VEC_PUSH(pass->claimed, gpu_type);
}

void pass_honour_blocked(struct pass *pass)
{
    VEC_EACH (query, pass->blocked) {
        if (pass->core->rules->backfill != BACKFILL_OFF) {
            struct gpu_group *group = backfill_hold_for(query, pass->now_us);

            if (group) {
                VEC_PUSH(pass->reserved, group);
                pass_claim(pass, group->gpu_type, query);
            }
        } else if (fit_ever(query, true)) {
            VEC_EACH (candidate, query->request->candidates)
                if (!lending_denies_candidate(query, candidate))
                    pass_claim(pass, candidate->gpu_type, query);
        }
    }
    pass->blocked.len = 0;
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
    if (!group_admit(&pass->group, job, query))
        return false;
    queue_note_start(&pass->core->queue, job, pass->now_us);
    job->request->last_start_us = pass->now_us;
    pass->has_lent |= pass->round == ROUND_SECOND;
    job_set_phase(pass->core, job, PHASE_RUNNING);
    /* What is left of a booking or a loan is told from the jobs that run. */
    if (pass->group.count == GROUP_MOST_JOBS || query->has_reservation || has_capped_loan(query))
        pass_start_group(pass);
    return true;
}

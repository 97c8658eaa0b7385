#include "broker/core/schedule/pass.h"

#include "broker/core/fit/backfill.h"
#include "broker/core/fit/lending.h"
#include "broker/core/fit/limits.h"
#include "broker/core/jobs/lifecycle.h"

struct ask pass_ask(const struct pass *pass, struct job *job)
{
    struct ask ask = quotas_ask(pass->core, job, pass->now_us);

    ask.round = pass->round;
    if (ask.headroom == HEADROOM_ALL_GPUS)
        VEC_EACH (offer, ask.demand->offers)
            pool_keep_roomy(offer->pool);
    return ask;
}

void pass_start_group(struct pass *pass)
{
    struct group *group = &pass->group;

    group_place(group);
    for (size_t i = 0; i < group->count; i++) {
        const struct placing *placing = &group->jobs[i];

        /* The run takes over the provisional spot; the reservations' spare stays spent. */
        bank_take(placing->spot.bank, amount_minus((struct amount){0}, placing->spot.amount));
        job_start(pass->core, placing->job, &placing->ask, &placing->spot);
    }
    group->count = group->repacks = 0;
}

void pass_claim(struct pass *pass, struct pool *pool, const struct ask *ask)
{
    if (pool->claimed)
        return;
    pool->claimed = true;
    pool->claimant = ask->user;
    VEC_PUSH(pass->claimed, pool);
}

void pass_honour_blocked(struct pass *pass)
{
    VEC_EACH (ask, pass->blocked) {
        if (pass->core->rules->backfill != BACKFILL_OFF) {
            struct bank *bank = reserve_for(ask, pass->now_us);

            if (bank) {
                VEC_PUSH(pass->reserved, bank);
                pass_claim(pass, bank->pool, ask);
            }
        } else if (fit_ever(ask, true)) {
            VEC_EACH (offer, ask->demand->offers)
                if (!lending_denies_offer(ask, offer))
                    pass_claim(pass, offer->pool, ask);
        }
    }
    pass->blocked.len = 0;
}

static bool has_capped_loan(const struct ask *ask)
{
    VEC_EACH (offer, ask->demand->offers)
        if (offer->loan && offer->loan->terms->gpus)
            return true;
    return false;
}

bool pass_admit(struct pass *pass, struct job *job, const struct ask *ask)
{
    if (!group_admit(&pass->group, job, ask))
        return false;
    queue_note_start(&pass->core->queue, job, pass->now_us);
    job->demand->last_start_us = pass->now_us;
    pass->has_lent |= pass->round == ROUND_SECOND;
    job_set_phase(pass->core, job, PHASE_RUNNING);
    /* What is left of a booking or a loan is told from the jobs that run. */
    if (pass->group.count == GROUP_MOST_JOBS || ask->has_booking || has_capped_loan(ask))
        pass_start_group(pass);
    return true;
}

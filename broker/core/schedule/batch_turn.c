#include "broker/core/schedule/batch_turn.h"

#include "base/clock.h"
#include "broker/core/fit/forecast.h"
#include "broker/core/fit/limits.h"
#include "broker/core/schedule/batch_plans.h"
#include "broker/core/schedule/wait_for_faster.h"

struct planned {
    struct pick pick;
    struct job *task;
    struct ask ask;
};

/* Fills in the rest from the pick. */
static bool can_start(struct pass *pass, const struct plan *plan, struct planned *it)
{
    const struct slot *slot = &plan->slots[it->pick.slot];

    it->task = plan_task(pass->core, plan, it->pick.task);
    if (queue_is_skipped(it->task) || it->task->key != plan->like.key)
        return false;
    it->ask = pass_ask(pass, it->task);
    it->ask.only_bank = node_bank(cluster_node(&pass->core->cluster, slot->node_id), slot->pool);
    if (!it->ask.only_bank || quotas_binding(&it->ask) || !group_has_room(&pass->group, &it->ask))
        return false;
    pass_honour_blocked(pass);
    return group_has_room(&pass->group, &it->ask);
}

/* A task takes the leader's turn only where the leader could have gone, or it would lose its claim.
 */
static bool find_planned(struct pass *pass, struct plan *plan, const struct job *leader,
                         struct planned *it)
{
    bool is_spent = true;

    if (!plan || plan->spent_in_round == pass->round_number)
        return false;
    for (uint32_t slot = 0; slot < plan->etc.machines; slot++) {
        if (!plan_next_pick(pass->core, plan, slot, &it->pick))
            continue;
        if (!demand_offer(leader->demand, plan->slots[slot].pool))
            is_spent = false;
        else if (can_start(pass, plan, it))
            return true;
    }
    plan->spent_in_round = is_spent ? pass->round_number : 0;
    return false;
}

/* A job of several GPUs may have waited long for its room, and keeps it from all but short jobs. */
static bool keep_room(struct pass *pass, const struct ask *ask, int64_t until_us)
{
    struct spot spot;

    if (ask->demand->wanted->gpus <= 1)
        return true;
    VEC_EACH (offer, ask->demand->offers) {
        if (offer->pool->claimed || !fit_now(ask, offer->pool, &spot) ||
            spot.bank->reservation.active)
            continue;
        spot.bank->reservation = (struct reservation){
            true, until_us, amount_minus(bank_free(spot.bank), spot.amount), ask->user};
        VEC_PUSH(pass->reserved, spot.bank);
        pass_claim(pass, offer->pool, ask);
        return true;
    }
    return false;
}

static bool start_planned(struct pass *pass, struct plan *plan, const struct job *leader,
                          const struct planned *it)
{
    if (it->task != leader)
        queue_note_stand_in(&pass->core->queue, it->task, leader, pass->now_us);
    plan_note_start(plan, it->pick, pass->now_us);
    return pass_admit(pass, it->task, &it->ask);
}

/* For a job that has room, though its plan has nothing to start. */
static bool use_spare_or_wait(struct pass *pass, struct plan *plan, const struct job *job,
                              const struct ask *ask)
{
    struct core *core = pass->core;
    struct planned it;

    if (plan->idle_in_pass != core->passes) {
        if (!plan_spare_pick(core, plan, job, &it.pick))
            return false;
        if (!plan_bids_wait(core, plan, it.pick, pass->now_us, &pass->next_us))
            return can_start(pass, plan, &it) && start_planned(pass, plan, job, &it);
        keep_room(pass, ask, plan->give_up_us);
    }
    if (!plan_has_task(plan, job))
        return false;
    queue_skip_lane(&core->queue, job);
    return true;
}

static bool follow_plan(struct pass *pass, struct job *job, const struct ask *ask)
{
    struct plan *plan = plans_find(pass->core, job);
    struct planned it;
    bool has_room = group_has_room(&pass->group, ask),
         has_pick = find_planned(pass, plan, job, &it);

    if (!has_room && !has_pick)
        return false;
    if ((!plan || plan->idle_in_pass != pass->core->passes) &&
        plans_want_new(pass->core, plan, job, ask)) {
        if (pass->group.count)
            pass_start_group(pass);
        else
            plans_renew(pass->core, plan, job, pass->now_us);
        return true;
    }
    if (!plan || !plan->etc.tasks || plan->like.key != job->key)
        return false;
    return has_pick ? start_planned(pass, plan, job, &it) : use_spare_or_wait(pass, plan, job, ask);
}

static bool awaits_faster(struct pass *pass, struct job *job, const struct ask *ask)
{
    int64_t completion_us = ask->demand->offers.len > 1 && forecast_is_informed(ask)
                                ? group_completion_us(&pass->group, ask)
                                : NEVER_US;

    if (completion_us == NEVER_US || !faster_is_awaited(pass->core, job, ask, completion_us) ||
        !keep_room(pass, ask, faster_wait_of(pass->core, job)->until_us))
        return false;
    queue_skip_lane(&pass->core->queue, job);
    return true;
}

void steer_keep_room(struct pass *pass, const struct job *job, const struct ask *ask)
{
    const struct wait *wait = faster_wait_of(pass->core, job);
    const struct plan *plan = plans_find(pass->core, job);

    if (wait || plan)
        keep_room(pass, ask, wait ? wait->until_us : plan->give_up_us);
}

bool steer(struct pass *pass, struct job *job, const struct ask *ask)
{
    return !pass->core->rules->placement->is_blind &&
           ((job->submission->job_count > 1 && follow_plan(pass, job, ask)) ||
            awaits_faster(pass, job, ask));
}

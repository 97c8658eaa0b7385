#include "broker/core/schedule/batch_turn.h"

#include "base/clock.h"
#include "broker/core/fit/forecast.h"
#include "broker/core/fit/limits.h"
#include "broker/core/queue/queue.h"
#include "broker/core/schedule/batch_plans.h"
#include "broker/core/schedule/wait_for_faster.h"

struct planned {
    struct pick pick;
    struct job *task;
    struct fit_query query;
};

/* Fills in the rest from the pick. */
static bool can_start(struct pass *pass, const struct plan *plan, struct planned *it)
{
    const struct slot *slot = &plan->slots[it->pick.slot];

    it->task = plan_task(pass->core, plan, it->pick.task);
    if (queue_is_skipped(it->task) || it->task->key != plan->like.key)
        return false;
    it->query = pass_query(pass, it->task);
    it->query.only_group =
        node_group(cluster_node(&pass->core->cluster, slot->node_id), slot->gpu_type);
    if (!it->query.only_group || limits_binding(&it->query) ||
        !group_has_room(&pass->group, &it->query))
        return false;
    pass_honour_blocked(pass);
    return group_has_room(&pass->group, &it->query);
}

/* A task takes the leader's turn only where the leader could have gone, or it would lose its claim.
 */
static bool find_planned(struct pass *pass, struct plan *plan, const struct job *leader,
                         struct planned *it)
{
    bool is_spent = true;

    if (!plan || plan->spent_in_round == pass->round_number)
        return false;
    for (uint32_t slot = 0; slot < plan->matrix.machines; slot++) {
        if (!plan_next_pick(pass->core, plan, slot, &it->pick))
            continue;
        if (!request_candidate(leader->request, plan->slots[slot].gpu_type))
            is_spent = false;
        else if (can_start(pass, plan, it))
            return true;
    }
    plan->spent_in_round = is_spent ? pass->round_number : 0;
    return false;
}

/* A job of several GPUs may have waited long for its room, and keeps it from all but short jobs. */
static bool keep_room(struct pass *pass, const struct fit_query *query, int64_t until_us)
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
        VEC_PUSH(pass->reserved, allocation.group);
        pass_claim(pass, candidate->gpu_type, query);
        return true;
    }
    return false;
}

static bool start_planned(struct pass *pass, struct plan *plan, const struct job *leader,
                          const struct planned *it)
{
    if (it->task != leader)
        queue_note_substitute(&pass->core->queue, it->task, leader, pass->now_us);
    plan_note_start(plan, it->pick, pass->now_us);
    return pass_admit(pass, it->task, &it->query);
}

/* For a job that has room, though its plan has nothing to start. */
static bool use_spare_or_wait(struct pass *pass, struct plan *plan, const struct job *job,
                              const struct fit_query *query)
{
    struct core *core = pass->core;
    struct planned it;

    if (plan->idle_in_pass != core->passes) {
        if (!plan_spare_pick(core, plan, job, &it.pick))
            return false;
        if (!plan_bids_wait(core, plan, it.pick, pass->now_us, &pass->next_us))
            return can_start(pass, plan, &it) && start_planned(pass, plan, job, &it);
        keep_room(pass, query, plan->give_up_us);
    }
    if (!plan_has_task(plan, job))
        return false;
    queue_skip_subqueue(&core->queue, job);
    return true;
}

static bool follow_plan(struct pass *pass, struct job *job, const struct fit_query *query)
{
    struct plan *plan = plans_find(pass->core, job);
    struct planned it;
    bool has_room = group_has_room(&pass->group, query),
         has_pick = find_planned(pass, plan, job, &it);

    if (!has_room && !has_pick)
        return false;
    if ((!plan || plan->idle_in_pass != pass->core->passes) &&
        plans_want_new(pass->core, plan, job, query)) {
        if (pass->group.count)
            pass_start_group(pass);
        else
            plans_renew(pass->core, plan, job, pass->now_us);
        return true;
    }
    if (!plan || !plan->matrix.tasks || plan->like.key != job->key)
        return false;
    return has_pick ? start_planned(pass, plan, job, &it)
                    : use_spare_or_wait(pass, plan, job, query);
}

static bool awaits_faster(struct pass *pass, struct job *job, const struct fit_query *query)
{
    int64_t completion_us = query->request->candidates.len > 1 && forecast_is_informed(query)
                                ? group_completion_us(&pass->group, query)
                                : NEVER_US;

    if (completion_us == NEVER_US || !faster_is_awaited(pass->core, job, query, completion_us) ||
        !keep_room(pass, query, faster_wait_of(pass->core, job)->until_us))
        return false;
    queue_skip_subqueue(&pass->core->queue, job);
    return true;
}

void steer_keep_room(struct pass *pass, const struct job *job, const struct fit_query *query)
{
    const struct faster_gpu_wait *wait = faster_wait_of(pass->core, job);
    const struct plan *plan = plans_find(pass->core, job);

    if (wait || plan)
        keep_room(pass, query, wait ? wait->until_us : plan->give_up_us);
}

bool steer(struct pass *pass, struct job *job, const struct fit_query *query)
{
    return !pass->core->rules->placement->is_blind &&
           ((job->submission->job_count > 1 && follow_plan(pass, job, query)) ||
            awaits_faster(pass, job, query));
}

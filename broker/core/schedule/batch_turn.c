#include "broker/core/schedule/batch_turn.h"

#include "broker/core/queue/queue.h"
#include "broker/core/schedule/batch_plans.h"

struct planned_start {
    struct plan_choice choice;
    struct job *task;
    struct fit_query query;
};

/* Fills in the task and query for `planned->choice`, and returns whether it can start there now. */
static bool can_start(struct pass *pass, const struct plan *plan, struct planned_start *planned)
{
    const struct slot *slot = &plan->slots[planned->choice.slot];

    planned->task = plan_task(pass->core, plan, planned->choice.task);
    if (queue_is_skipped(planned->task) || planned->task->key != plan->traits.key)
        return false;
    planned->query = pass_query(pass, planned->task);
    planned->query.only_group =
        node_group(cluster_node(&pass->core->cluster, slot->node_id), slot->gpu_type);
    if (!planned->query.only_group || planned->query.limit ||
        !placement_has_room(&pass->admitted, &planned->query))
        return false;
    pass_make_holds(pass);
    return placement_has_room(&pass->admitted, &planned->query);
}

/*
 * Finds a task that the plan can start now. It may take the turn of `leader` only on a GPU type
 * that the leader could use too, or the leader would lose its turn for the type that it waits for.
 */
static bool find_planned(struct pass *pass, struct plan *plan, const struct job *leader,
                         struct planned_start *planned)
{
    bool is_exhausted = true;

    if (!plan || plan->exhausted_in_round == pass->round_number)
        return false;
    for (uint32_t slot = 0; slot < plan->matrix.machines; slot++) {
        if (!plan_next_choice(pass->core, plan, slot, &planned->choice))
            continue;
        if (!request_candidate(leader->request, plan->slots[slot].gpu_type))
            is_exhausted = false;
        else if (can_start(pass, plan, planned))
            return true;
    }
    plan->exhausted_in_round = is_exhausted ? pass->round_number : 0;
    return false;
}

static bool start_planned(struct pass *pass, struct plan *plan, const struct job *leader,
                          const struct planned_start *planned)
{
    if (planned->task != leader)
        queue_note_substitute(&pass->core->queue, planned->task, leader, pass->now_us);
    plan_note_start(plan, planned->choice, pass->now_us);
    return pass_admit(pass, planned->task, &planned->query);
}

/*
 * Handles a job that has room although its plan has nothing to start. A task takes a spare slot, or
 * the batch waits. Returns false if the plan decides nothing here.
 */
static bool use_spare_or_wait(struct pass *pass, struct plan *plan, const struct job *job,
                              const struct fit_query *query)
{
    struct core *core = pass->core;
    struct planned_start planned;

    if (plan->idle_in_pass != core->passes) {
        if (!plan_spare_choice(core, plan, job, &planned.choice))
            return false;
        if (!plan_should_wait(core, plan, planned.choice, pass->now_us, &pass->next_us))
            return can_start(pass, plan, &planned) && start_planned(pass, plan, job, &planned);
        pass_hold_room(pass, query, plan->give_up_us);
    }
    if (!plan_has_task(plan, job))
        return false;
    queue_skip_subqueue(&core->queue, job);
    return true;
}

bool batch_turn_follow_plan(struct pass *pass, struct job *job, const struct fit_query *query)
{
    struct plan *plan = plans_find(pass->core, job);
    struct planned_start planned;
    bool has_room = placement_has_room(&pass->admitted, query),
         has_choice = find_planned(pass, plan, job, &planned);

    if (!has_room && !has_choice)
        return false;
    if ((!plan || plan->idle_in_pass != pass->core->passes) &&
        plans_want_new(pass->core, plan, job, query)) {
        if (pass->admitted.count)
            pass_start_admitted(pass);
        else
            plans_renew(pass->core, plan, job, pass->now_us);
        return true;
    }
    if (!plan || !plan->matrix.tasks || plan->traits.key != job->key)
        return false;
    return has_choice ? start_planned(pass, plan, job, &planned)
                      : use_spare_or_wait(pass, plan, job, query);
}

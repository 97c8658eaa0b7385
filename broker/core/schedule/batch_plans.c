#include "broker/core/schedule/batch_plans.h"

#include "base/clock.h"
#include "broker/core/fit/forecast.h"
#include "broker/core/model/job_index.h"
#include "broker/core/model/run_times.h"

enum {
    MOST_PLANS = 32,
    GAIN_AMONG_COMPETITORS = 2,
    /* This limits planning to about 2% of the broker's time, and a pass to about two full plans. */
    PAUSE_US_PER_CELL = 3
};
#define MOST_BURST_US ((int64_t)PLAN_MOST_CELLS * PAUSE_US_PER_CELL)
#define LEAST_PAUSE_US (10 * MILLISECOND_US)

struct plan *plans_find(const struct core *core, const struct job *job)
{
    struct task_traits traits = task_traits_of(job);

    VEC_EACH (plan, core->plans) {
        /* Some policies give each task its own key. One plan then serves them one after another. */
        traits.key = (*plan)->traits.key;
        if (memcmp(&traits, &(*plan)->traits, sizeof(traits)) == 0)
            return *plan;
    }
    return NULL;
}

bool plan_has_task(const struct plan *plan, const struct job *job)
{
    return bsearch(&job->id, plan->job_ids, plan->matrix.tasks, sizeof(uint64_t), compare_u64);
}

static bool has_slot_off_schedule(const struct core *core, const struct plan *plan, int64_t now_us)
{
    for (const struct slot *slot = plan->slots; slot < plan->slots + plan->matrix.machines; slot++)
        if (slot_is_taken(core, slot) ? now_us >= slot->free_us + slot->slack_us
                                      : now_us < slot->free_us - slot->slack_us)
            return true;
    return false;
}

static bool is_outdated(const struct core *core, const struct plan *plan, const struct job *job,
                        const struct fit_query *query)
{
    if (plan->nodes_version != core->cluster.nodes_version || plan->traits.key != job->key ||
        (!plan->is_informed && !plan->was_leader_informed && forecast_is_informed(query)))
        return true;
    if (!plan->matrix.tasks)
        return job->id > plan->last_id;
    return (!plan_has_task(plan, job) &&
            !(plan->has_more && job->id > plan->job_ids[plan->matrix.tasks - 1])) ||
           (plan->has_more && plan->started >= plan->matrix.tasks / 2) ||
           has_slot_off_schedule(core, plan, query->now_us);
}

bool plans_want_new(struct core *core, struct plan *plan, const struct job *job,
                    const struct fit_query *query)
{
    /* A clock that was set back must not stop all planning. */
    core->planning_spent_until_us =
        MIN(core->planning_spent_until_us, query->now_us + 4 * MOST_BURST_US);
    if (plan) {
        plan->used_in_pass = core->passes;
        plan->renewable_us =
            MIN(plan->renewable_us, core->planning_spent_until_us + LEAST_PAUSE_US);
        plan->is_stale = plan->is_stale || is_outdated(core, plan, job, query);
    }
    return (!plan || (plan->is_stale && query->now_us >= plan->renewable_us)) &&
           core->planning_spent_until_us <= query->now_us + MOST_BURST_US;
}

static struct plan *plan_to_reuse(struct core *core)
{
    struct plan *oldest = NULL;

    VEC_EACH (plan, core->plans) {
        const struct submission *batch = core_submission_from(core, (*plan)->traits.submission_id);

        if (!batch || batch->id != (*plan)->traits.submission_id)
            return *plan;
        oldest = !oldest || (*plan)->used_in_pass < oldest->used_in_pass ? *plan : oldest;
    }
    if (core->plans.len == MOST_PLANS)
        return oldest;
    VEC_PUSH(core->plans, xcalloc(1, sizeof(struct plan)));
    return core->plans.items[core->plans.len - 1];
}

struct plan *plans_renew(struct core *core, struct plan *plan, struct job *job, int64_t now_us)
{
    uint32_t searched_tasks =
        plan && plan->nodes_version == core->cluster.nodes_version ? plan->searched_tasks : 0;

    int64_t give_up_us = plan ? plan->give_up_us : 0;

    plan = plan ? plan : plan_to_reuse(core);
    plan_clear(plan);
    *plan = (struct plan){.used_in_pass = core->passes,
                          .searched_tasks = searched_tasks,
                          .give_up_us = give_up_us,
                          .was_leader_informed =
                              job->request->wanted->n_estimates || run_times_of(core, job)};

    int64_t pause_us = (int64_t)plan_make(core, plan, job, now_us) * PAUSE_US_PER_CELL;

    core->planning_spent_until_us = MAX(core->planning_spent_until_us, now_us) + pause_us;
    plan->renewable_us = now_us + MAX(pause_us, LEAST_PAUSE_US);
    /*
     * Search again only once the batch has shrunk, or wrong estimates would cause endless searches.
     */
    plan->wants_search &=
        !searched_tasks || plan->has_more || plan->matrix.tasks <= searched_tasks * 3 / 4;
    return plan;
}

static bool has_room(const struct core *core, const struct plan *plan, const struct slot *slot)
{
    const struct gpu_group *group =
        gpu_type_seek(slot->gpu_type, plan->traits.gpus * WHOLE_GPU, 0)
            ? node_group(cluster_node(&core->cluster, slot->node_id), slot->gpu_type)
            : NULL;

    return group &&
           amount_covers(gpu_group_free(group),
                         (struct amount){plan->traits.gpus * WHOLE_GPU, MAX(plan->traits.cpus, 1),
                                         (int64_t)plan->traits.mem_mib}) &&
           !slot_is_taken(core, slot);
}

bool plan_next_choice(const struct core *core, struct plan *plan, uint32_t number,
                      struct plan_choice *choice)
{
    struct slot *slot = &plan->slots[number];

    for (; slot->next < slot->end && has_room(core, plan, slot); slot->next++) {
        *choice = (struct plan_choice){number, plan->order[slot->next]};
        if (plan_task(core, plan, choice->task))
            return true;
        plan->is_stale = true;
    }
    return false;
}

static int64_t span_of(const struct plan *plan, struct plan_choice choice)
{
    return (int64_t)(time_matrix_row(&plan->matrix, choice.task)[choice.slot] * SECOND_US);
}

bool plan_spare_choice(const struct core *core, const struct plan *plan, const struct job *leader,
                       struct plan_choice *choice)
{
    double least = INFINITY;
    const struct slot *seen = NULL;
    bool is_gone[PLAN_MOST_TASKS] = {0};

    for (uint32_t slot = 0; slot < plan->matrix.machines; slot++) {
        const struct slot *each = &plan->slots[slot];

        if (each->next < each->end ||
            (seen && seen->node_id == each->node_id && seen->gpu_type == each->gpu_type) ||
            !request_candidate(leader->request, each->gpu_type) || !has_room(core, plan, each))
            continue;
        seen = each;
        for (uint32_t task = 0; task < plan->matrix.tasks; task++) {
            if (time_matrix_row(&plan->matrix, task)[slot] >= least || is_gone[task])
                continue;
            is_gone[task] = !plan_task(core, plan, task);
            if (!is_gone[task]) {
                least = time_matrix_row(&plan->matrix, task)[slot];
                *choice = (struct plan_choice){slot, task};
            }
        }
    }
    return least < INFINITY;
}

void plan_note_start(struct plan *plan, struct plan_choice choice, int64_t now_us)
{
    struct slot *slot = &plan->slots[choice.slot];

    if (slot->next < slot->end)
        slot->next++;
    else
        plan->is_stale = true;
    plan->started++;
    plan->give_up_us = 0;
    slot->job_id = plan->job_ids[choice.task];
    slot->free_us = now_us + span_of(plan, choice);
    slot->slack_us = forecast_slack_us(span_of(plan, choice));
}

/*
 * Other waiting jobs may take the slots that the plan counts on. If there are any, the plan waits
 * only for a large gain, and only until the first of those slots is overdue.
 */
bool plan_should_wait(struct core *core, struct plan *plan, struct plan_choice spare,
                      int64_t now_us, int64_t *next_us)
{
    uint32_t left;
    int64_t rest_us = plan_end_us(core, plan, now_us, &left) - now_us, review_us = NEVER_US,
            due_us = NEVER_US;
    bool has_competitors = left < core->queue.waiting;

    if (!plan->is_informed || plan->has_more || !left ||
        span_of(plan, spare) <= rest_us * (has_competitors ? GAIN_AMONG_COMPETITORS : 1))
        return false;
    for (const struct slot *slot = plan->slots; slot < plan->slots + plan->matrix.machines;
         slot++) {
        if (!slot_is_taken(core, slot) && slot->next < slot->end)
            return false;
        if (slot_is_taken(core, slot))
            review_us = MIN(review_us, slot->free_us + slot->slack_us);
        if (slot->next < slot->end)
            due_us = MIN(due_us, slot->free_us + slot->slack_us);
    }
    plan->give_up_us = plan->give_up_us ? plan->give_up_us : due_us;
    if (has_competitors && now_us >= plan->give_up_us)
        return false;
    review_us = MAX(plan->is_stale ? now_us : review_us,
                    MAX(plan->renewable_us, core->planning_spent_until_us - MOST_BURST_US));
    *next_us = MIN(*next_us,
                   MAX(MIN(review_us, has_competitors ? plan->give_up_us : NEVER_US), now_us + 1));
    plan->idle_in_pass = core->passes;
    return true;
}

void plans_free(struct core *core)
{
    VEC_EACH (plan, core->plans) {
        plan_clear(*plan);
        free(*plan);
    }
    VEC_FREE(core->plans);
}

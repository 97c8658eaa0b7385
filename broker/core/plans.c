#include "broker/core/plans.h"

#include "base/clock.h"
#include "broker/core/forecast.h"
#include "broker/core/run_times.h"

enum {
    MOST_PLANS = 32,
    /* Planning may take about a fiftieth of the broker's time, and a pass about two full plans. */
    PAUSE_US_PER_CELL = 3
};
#define MOST_DEBT_US ((int64_t)PLAN_MOST_CELLS * PAUSE_US_PER_CELL)
#define LEAST_PAUSE_US (10 * MILLISECOND_US)

struct plan *plans_find(const struct core *core, const struct job *job)
{
    struct likeness like = likeness_of(job);

    VEC_EACH (plan, core->plans) {
        /* Under a policy that gives each task a key of its own, one plan serves them in turn. */
        like.key = (*plan)->like.key;
        if (memcmp(&like, &(*plan)->like, sizeof(like)) == 0)
            return *plan;
    }
    return NULL;
}

static bool has_task(const struct plan *plan, const struct job *job)
{
    return bsearch(&job->id, plan->job_ids, plan->etc.tasks, sizeof(uint64_t), compare_u64);
}

static bool has_failed(const struct core *core, const struct plan *plan, int64_t now_us)
{
    for (const struct slot *slot = plan->slots; slot < plan->slots + plan->etc.machines; slot++)
        if (slot_is_taken(core, slot) ? now_us >= slot->free_us + slot->slack_us
                                      : now_us < slot->free_us - slot->slack_us)
            return true;
    return false;
}

static bool is_outdated(const struct core *core, const struct plan *plan, const struct job *job,
                        const struct ask *ask)
{
    if (plan->nodes_version != core->cluster.nodes_version || plan->like.key != job->key ||
        job->id > plan->last_id ||
        (!plan->is_informed && !plan->was_leader_informed && forecast_is_informed(ask)))
        return true;
    return plan->etc.tasks && (!has_task(plan, job) || has_failed(core, plan, ask->now_us) ||
                               (plan->has_more && plan->started >= plan->etc.tasks / 2));
}

bool plans_want_new(struct core *core, struct plan *plan, const struct job *job,
                    const struct ask *ask)
{
    /* A clock that was set back must not stop all planning. */
    core->plans_paid_us = MIN(core->plans_paid_us, ask->now_us + 4 * MOST_DEBT_US);
    if (plan) {
        plan->used_in_pass = core->passes;
        plan->renewable_us = MIN(plan->renewable_us, core->plans_paid_us + LEAST_PAUSE_US);
        plan->is_stale = plan->is_stale || is_outdated(core, plan, job, ask);
    }
    return (!plan || (plan->is_stale && ask->now_us >= plan->renewable_us)) &&
           core->plans_paid_us <= ask->now_us + MOST_DEBT_US;
}

static struct plan *make_room(struct core *core)
{
    struct plan *oldest = NULL;

    VEC_EACH (plan, core->plans) {
        const struct submission *batch = core_submission_from(core, (*plan)->like.submission_id);

        if (!batch || batch->id != (*plan)->like.submission_id)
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

    plan = plan ? plan : make_room(core);
    plan_clear(plan);
    *plan = (struct plan){.used_in_pass = core->passes,
                          .searched_tasks = searched_tasks,
                          .was_leader_informed =
                              job->demand->wanted->n_estimates || run_times_of(core, job)};

    int64_t pause_us = (int64_t)plan_make(core, plan, job, now_us) * PAUSE_US_PER_CELL;

    core->plans_paid_us = MAX(core->plans_paid_us, now_us) + pause_us;
    plan->renewable_us = now_us + MAX(pause_us, LEAST_PAUSE_US);
    /* Where estimates keep failing, a search each time would be wasted. */
    plan->wants_search &=
        !searched_tasks || plan->has_more || plan->etc.tasks <= searched_tasks * 3 / 4;
    return plan;
}

struct job *plan_next_task(const struct core *core, struct plan *plan, uint32_t number)
{
    struct slot *slot = &plan->slots[number];

    for (; slot->next < slot->end && !slot_is_taken(core, slot); slot->next++) {
        struct job *job = plan_task(core, plan, plan->order[slot->next]);

        if (job)
            return job;
        plan->is_stale = true;
    }
    return NULL;
}

void plan_note_start(struct plan *plan, uint32_t number, int64_t now_us)
{
    struct slot *slot = &plan->slots[number];
    uint32_t task = plan->order[slot->next++];
    int64_t span_us = (int64_t)(etc_row(&plan->etc, task)[number] * SECOND_US);

    plan->started++;
    slot->job_id = plan->job_ids[task];
    slot->free_us = now_us + span_us;
    slot->slack_us = forecast_slack_us(span_us);
}

bool plan_bids_wait(struct core *core, struct plan *plan, int64_t completion_us, int64_t now_us,
                    int64_t *next_us)
{
    int64_t review_us = plan->is_stale ? now_us : NEVER_US;
    uint32_t left;

    /* With others waiting too, the slots that it counts on may well go to them. */
    if (!plan->is_informed || now_us + completion_us <= plan_end_us(core, plan, now_us, &left) ||
        !left || left < core->queue.waiting)
        return false;
    for (uint32_t i = 0; i < plan->etc.machines; i++) {
        if (plan_next_task(core, plan, i))
            return false;
        if (slot_is_taken(core, &plan->slots[i]))
            review_us = MIN(review_us, plan->slots[i].free_us + plan->slots[i].slack_us);
    }
    review_us = MAX(review_us, MAX(plan->renewable_us, core->plans_paid_us - MOST_DEBT_US));
    *next_us = MIN(*next_us, MAX(review_us, now_us + 1));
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

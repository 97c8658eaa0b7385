#include "broker/core/schedule/schedule.h"

#include "base/clock.h"
#include "broker/core/fit/fit.h"
#include "broker/core/fit/lending.h"
#include "broker/core/fit/limits.h"
#include "broker/core/fit/locality.h"
#include "broker/core/fit/reservations.h"
#include "broker/core/jobs/deadlines.h"
#include "broker/core/jobs/dependencies.h"
#include "broker/core/jobs/lifecycle.h"
#include "broker/core/jobs/recall_loans.h"
#include "broker/core/model/job_index.h"
#include "broker/core/schedule/batch_plans.h"
#include "broker/core/schedule/batch_turn.h"
#include "broker/core/schedule/preempt.h"
#include "broker/core/schedule/wait_for_faster.h"

/*
 * Whether the job is blocked for a reason that another user's job with this request might not have.
 */
static bool is_personal(struct pass *pass, const struct fit_query *query)
{
    struct fit_query any_users = {query->request, .now_us = pass->now_us, .predicted_us = -1,
                                  .round = query->round};

    if (query->excluded_for || query->is_out_of_funds)
        return true;
    return (pass->core->reservations.len || query->request->is_personal ||
            pass->core->rules->backfill == BACKFILL_PREDICTIVE) &&
           placement_has_room(&pass->admitted, &any_users);
}

/* Notes that the job does not fit, and skips it and the jobs like it for the rest of this round. */
static void block(struct pass *pass, const struct job *job, const struct fit_query *query)
{
    VEC_PUSH(pass->blocked, *query);
    VEC_EACH (candidate, query->request->candidates)
        candidate->gpu_type->wanted_in_pass = pass->core->passes;
    (is_personal(pass, query) ? queue_skip_subqueue : queue_skip_class)(&pass->core->queue, job);
    pass->next_us = MIN(pass->next_us, locality_next_try_us(query));
    if (query->excluded_for)
        VEC_EACH (exclusion, query->excluded_for->exclusions)
            pass->next_us = MIN(pass->next_us, exclusion->until_us);
}

/*
 * Predictive backfill looks at all the jobs that could overtake a blocked one, and only then starts
 * the shortest. Returns true if this job is one of them, and has been skipped for now.
 */
static bool defer_for_shortest(struct pass *pass, struct job *job, const struct fit_query *query)
{
    int64_t run_us = NEVER_US;

    if (pass->core->rules->backfill != BACKFILL_PREDICTIVE)
        return false;
    VEC_EACH (candidate, query->request->candidates) {
        struct allocation allocation;

        if (fit_now(query, candidate->gpu_type, &allocation) && !candidate->gpu_type->claimed)
            return false;
        if (fit_now(query, candidate->gpu_type, &allocation))
            run_us = MIN(run_us, fit_query_expected_end_us(query, allocation.group) - 1);
    }
    if (run_us == NEVER_US)
        return false;
    if (!pass->shortest || run_us < pass->shortest_us) {
        pass->shortest = job;
        pass->shortest_us = run_us;
    }
    queue_skip_subqueue(&pass->core->queue, job);
    return true;
}

/* May start another job of the batch instead, or wait for a faster GPU. */
static bool is_settled_by_run_times(struct pass *pass, struct job *job,
                                    const struct fit_query *query)
{
    return !pass->core->rules->placement->ignores_run_times &&
           ((job->submission->job_count > 1 && batch_turn_follow_plan(pass, job, query)) ||
            faster_wait_instead(pass, job, query));
}

static void consider(struct pass *pass, struct job *job)
{
    struct fit_query query = pass_query(pass, job);

    if (limits_binding(&query)) {
        queue_skip_subqueue(&pass->core->queue, job);
        return;
    }
    if (pass->blocked.len && placement_has_room(&pass->admitted, &query))
        pass_make_holds(pass);
    if (defer_for_shortest(pass, job, &query) || is_settled_by_run_times(pass, job, &query) ||
        pass_admit(pass, job, &query))
        return;
    if (pass->admitted.count) {
        /* A hold needs the admitted jobs' final places. This job then comes up again. */
        pass_start_admitted(pass);
        return;
    }
    if (pass->round == ROUND_FIRST)
        preempt_for(pass->core, job, &query);
    block(pass, job, &query);
}

static bool start_shortest(struct pass *pass)
{
    struct job *job = pass->shortest;

    if (!job)
        return false;

    struct fit_query query = pass_query(pass, job);

    pass->shortest = NULL;
    queue_rewind(&pass->core->queue);
    /* A start or a hold since then may have used up the job's room, or its user's limit. */
    bool started = !limits_binding(&query) && pass_admit(pass, job, &query);

    pass_start_admitted(pass);
    return started;
}

/* Keeps all other jobs off a node that is being cleared for a preemptor. */
static void hold_node(struct pass *pass, struct node *node)
{
    node->groups[0].hold = (struct backfill_hold){true, INT64_MIN};
    VEC_PUSH(pass->held, &node->groups[0]);
}

static bool is_being_cleared(const struct node *node)
{
    for (const struct allocation *each = node->allocations; each; each = each->next)
        if (run_is_being_preempted(each->run))
            return node->open;
    return false;
}

/*
 * Preemptors go before the queue, or the jobs that were stopped for them would take the room back.
 */
static void start_preemptors(struct pass *pass)
{
    struct core *core = pass->core;
    size_t kept = 0;

    VEC_EACH (preemptor, core->preemptors) {
        struct job *job = core_job(core, preemptor->job_id);

        if (!job || job->phase != PHASE_WAITING)
            continue;

        struct fit_query query = pass_query(pass, job);

        if (!limits_binding(&query) && !pass_admit(pass, job, &query) &&
            is_being_cleared(cluster_node(&core->cluster, preemptor->node_id)))
            core->preemptors.items[kept++] = *preemptor;
    }
    core->preemptors.len = kept;
    pass_start_admitted(pass);
    VEC_EACH (preemptor, core->preemptors)
        hold_node(pass, cluster_node(&core->cluster, preemptor->node_id));
}

static void clear_claims(struct pass *pass)
{
    VEC_EACH (group, pass->held)
        (*group)->hold.active = false;
    VEC_EACH (gpu_type, pass->claimed)
        (*gpu_type)->claimed = false;
    VEC_FREE(pass->blocked);
    VEC_FREE(pass->held);
    VEC_FREE(pass->claimed);
}

static void run_round(struct pass *pass)
{
    pass->round_number = 2 * pass->core->passes + (pass->round == ROUND_SECOND);
    for (struct job *job; (job = queue_first(&pass->core->queue, pass->now_us));)
        consider(pass, job);
    pass_start_admitted(pass);
}

/* Whether any lender other than `origin`, which may be NULL, has waiting jobs of its own. */
static bool any_lender_has_own_waiting(const struct core *core, const struct site *origin)
{
    VEC_EACH (site, core->cluster.sites.all)
        if (lending_comes_second(origin, *site))
            return true;
    return false;
}

static void run_pass(struct pass *pass)
{
    loans_review(pass->core, pass->now_us);
    faster_review(pass->core, pass->now_us);
    do {
        pass->core->passes++;
        clear_claims(pass);
        pass->round = ROUND_FIRST;
        pass->has_lent = false;
        queue_rewind(&pass->core->queue);
        start_preemptors(pass);
        run_round(pass);
        if (pass->shortest || !any_lender_has_own_waiting(pass->core, NULL))
            continue;
        queue_rewind(&pass->core->queue);
        pass->round = ROUND_SECOND;
        run_round(pass);
    } while (start_shortest(pass) || pass->has_lent);
    queue_rewind(&pass->core->queue);
    clear_claims(pass);
}

void schedule_run(struct core *core, int64_t now_us)
{
    if (schedule_next_pass_us(core) > now_us)
        return;

    struct admitted_job room[MOST_ADMITTED_JOBS];
    struct pass pass = {core, now_us, NEVER_US, .admitted.jobs = room,
                        .admitted.avoid_claimed_gpu_types = core->rules->backfill == BACKFILL_OFF};

    deadlines_review(core, now_us);
    /* A start can meet another job's `after` dependency, which calls for another pass. */
    do {
        dependency_sets_review(core, now_us);
        throttles_review(core);
        run_pass(&pass);
    } while (core->noted_jobs.len);
    core->changed = false;
    core->startup_grace_until_us = 0;
    core->next_pass_us =
        MIN(MIN(pass.next_us, deadlines_next_us(core)), queue_next_change_us(&core->queue));
    core->next_pass_us = MIN(core->next_pass_us, MIN(core->loans_due_us, faster_next_us(core)));
    core->next_pass_us = MIN(core->next_pass_us, MIN(dependency_sets_next_us(core),
                                                     reservations_next_change_us(core, now_us)));
}

int64_t schedule_next_pass_us(const struct core *core)
{
    int64_t earliest_us = core->cluster.absent ? core->startup_grace_until_us : 0;

    return core->changed ? earliest_us : MAX(core->next_pass_us, earliest_us);
}

static bool has_room_beside_backfill_holds(struct pass *pass, const struct fit_query *query)
{
    if (!placement_has_room(&pass->admitted, query))
        return false;
    pass_make_holds(pass);
    return placement_has_room(&pass->admitted, query);
}

/* For a job that has room and waits by choice: holds that room as the last pass did. */
static void hold_room_again(struct pass *pass, const struct job *job, const struct fit_query *query)
{
    const struct faster_gpu_wait *wait = faster_wait_of(pass->core, job);
    const struct plan *plan = plans_find(pass->core, job);

    if (wait || plan)
        pass_hold_room(pass, query, wait ? wait->until_us : plan->give_up_us);
}

/* Makes one round's holds, for the jobs before `until`, or for all of them if that is NULL. */
static void inspect_round(struct pass *pass, const struct sort_key *until)
{
    struct queue *queue = &pass->core->queue;

    for (struct job *job; (job = queue_first(queue, pass->now_us));) {
        struct sort_key turn = queue_sort_key(queue, job);
        struct fit_query query = pass_query(pass, job);

        if (until && sort_key_compare(&turn, until) >= 0)
            break;
        if (limits_binding(&query)) {
            queue_skip_subqueue(queue, job);
        } else if (has_room_beside_backfill_holds(pass, &query)) {
            hold_room_again(pass, job, &query);
            queue_skip_subqueue(queue, job);
        } else {
            block(pass, job, &query);
        }
    }
    pass_make_holds(pass);
}

/*
 * Continues into the second round, up to where a job from `origin` with this sort key would be
 * tried. Of the holds made on the way, only those on lenders' nodes are kept.
 */
static void inspect_lenders(struct pass *pass, const struct site *origin,
                            const struct sort_key *turn)
{
    size_t first_group = pass->held.len, first_gpu_type = pass->claimed.len;

    inspect_round(pass, NULL);
    queue_rewind(&pass->core->queue);
    pass->round = ROUND_SECOND;
    inspect_round(pass, turn);
    for (size_t i = first_group; i < pass->held.len; i++)
        pass->held.items[i]->hold.active &=
            lending_comes_second(origin, pass->held.items[i]->node->site);
    for (size_t i = first_gpu_type; i < pass->claimed.len; i++)
        pass->claimed.items[i]->claimed &=
            lending_comes_second(origin, pass->claimed.items[i]->site);
}

void schedule_inspect(struct core *core, const struct site *origin, struct sort_key turn,
                      int64_t now_us, void (*look)(void *context), void *context)
{
    struct admitted_job room[MOST_ADMITTED_JOBS];
    struct pass pass = {core, now_us, .round = ROUND_FIRST, .admitted.jobs = room,
                        .admitted.avoid_claimed_gpu_types = core->rules->backfill == BACKFILL_OFF};

    lending_note_own_waiting(core, origin);
    VEC_EACH (preemptor, core->preemptors)
        hold_node(&pass, cluster_node(&core->cluster, preemptor->node_id));
    inspect_round(&pass, &turn);
    if (any_lender_has_own_waiting(core, origin))
        inspect_lenders(&pass, origin, &turn);
    queue_rewind(&core->queue);
    look(context);
    clear_claims(&pass);
}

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

    if (query->excluded_for || query->limits || query->levels.below)
        return true;
    return (pass->core->reservations.len || query->request->is_personal ||
            pass->core->rules->backfill == BACKFILL_PREDICTIVE) &&
           placement_has_room(&pass->admitted, &any_users);
}

/* Notes that the job does not fit, and skips it and the jobs like it until their next turn, or for
 * the rest of this round. */
static void block(struct pass *pass, const struct job *job, const struct fit_query *query)
{
    VEC_PUSH(pass->blocked, *query);
    VEC_EACH (candidate, query->request->candidates)
        candidate->gpu_type->wanted_in_pass = pass->core->passes;
    if (query->levels.least)
        queue_defer(&pass->core->queue, job, query->levels.least);
    else
        (is_personal(pass, query) ? queue_skip_subqueue : queue_skip_class)(&pass->core->queue,
                                                                            job);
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
        pass->shortest_levels = query->levels;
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
    struct fit_query query = pass_begin_turn(pass, job);

    if (query.limit) {
        queue_skip_subqueue(&pass->core->queue, job);
        return;
    }
    if (pass->blocked.len && placement_has_room(&pass->admitted, &query))
        pass_make_holds(pass);
    if (defer_for_shortest(pass, job, &query) || is_settled_by_run_times(pass, job, &query) ||
        pass_admit(pass, job, &query))
        return;
    if (pass->admitted_sites & job->request->site_bits) {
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
    pass->levels = pass->shortest_levels;

    struct fit_query query = pass_query(pass, job);

    pass->shortest = NULL;
    queue_rewind(&pass->core->queue);
    /* A start or a hold since then may have used up the job's room, or its user's limit. */
    bool started = !query.limit && pass_admit(pass, job, &query);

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
 * That holds only at the site whose rules let them preempt.
 */
static void start_preemptors(struct pass *pass)
{
    struct core *core = pass->core;
    size_t kept = 0;

    pass->levels = (struct levels){0};
    VEC_EACH (preemptor, core->preemptors) {
        struct job *job = core_job(core, preemptor->job_id);

        if (!job || job->phase != PHASE_WAITING)
            continue;

        struct fit_query query = pass_query(pass, job);
        const struct node *node = cluster_node(&core->cluster, preemptor->node_id);

        query.only_site = node->site;
        if (!limits_at_site(&query, node->site) && !pass_admit(pass, job, &query) &&
            is_being_cleared(node))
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

/* A preemptor that started at another site in its own turn has left a node held for nothing. */
static bool has_started_preemptor(const struct core *core)
{
    VEC_EACH (preemptor, core->preemptors)
        if (core_job(core, preemptor->job_id)->phase != PHASE_WAITING)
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
    } while (start_shortest(pass) || pass->has_lent || has_started_preemptor(pass->core));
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

    queue_rekey_some(&core->queue);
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

    return core->changed || core->queue.rekey_from ? earliest_us
                                                   : MAX(core->next_pass_us, earliest_us);
}

/* For a job that has room and waits by choice: holds that room as the last pass did. */
static void hold_room_again(struct pass *pass, const struct job *job, const struct fit_query *query)
{
    const struct faster_gpu_wait *wait = faster_wait_of(pass->core, job);
    const struct plan *plan = plans_find(pass->core, job);

    if (wait || plan)
        pass_hold_room(pass, query, wait ? wait->until_us : plan->give_up_us);
}

/* The holds that a pass would make, as one job sees them in its turn at each of its sites. */
struct inspection {
    struct pass pass;
    const struct resource_request *request;
    struct turn turn;
    const struct turn *turns_at; /* see schedule_inspect */
    /* These were made after the job's turn at their site, and so do not keep it out. */
    VEC(struct gpu_group *) later_holds;
    VEC(struct gpu_type *) later_claims;
};

/* Whether a job of the present round has its turn at the site before the inspected job has. */
static bool is_ahead_at(const struct inspection *inspection, const struct job *job,
                        const struct site *site)
{
    const struct queue *queue = &inspection->pass.core->queue;
    enum round round =
        lending_comes_second(inspection->request->origin, site) ? ROUND_SECOND : ROUND_FIRST;

    if (inspection->pass.round != round)
        return inspection->pass.round == ROUND_FIRST;

    struct sort_key theirs =
        queue_sort_key_at(queue, queue_turn(queue, job), request_qos(job->request, site)->priority);
    struct sort_key own = queue_sort_key_at(
        queue, inspection->turns_at ? inspection->turns_at[site->number] : inspection->turn,
        request_qos(inspection->request, site)->priority);

    return sort_key_compare(&theirs, &own) < 0;
}

static void inspect_job(struct inspection *inspection, struct job *job)
{
    struct pass *pass = &inspection->pass;
    size_t first_group = pass->held.len, first_gpu_type = pass->claimed.len;
    struct fit_query query = pass_begin_turn(pass, job);

    if (query.limit) {
        queue_skip_subqueue(&pass->core->queue, job);
    } else if (placement_has_room(&pass->admitted, &query)) {
        hold_room_again(pass, job, &query);
        queue_skip_subqueue(&pass->core->queue, job);
    } else {
        block(pass, job, &query);
        pass_make_holds(pass);
    }
    for (size_t i = first_group; i < pass->held.len; i++)
        if (!is_ahead_at(inspection, job, pass->held.items[i]->node->site))
            VEC_PUSH(inspection->later_holds, pass->held.items[i]);
    for (size_t i = first_gpu_type; i < pass->claimed.len; i++)
        if (!is_ahead_at(inspection, job, pass->claimed.items[i]->site))
            VEC_PUSH(inspection->later_claims, pass->claimed.items[i]);
}

/* Makes one round's holds, for the jobs before `until`, or for all of them if that is NULL. */
static void inspect_round(struct inspection *inspection, enum round round,
                          const struct sort_key *until)
{
    struct queue *queue = &inspection->pass.core->queue;

    inspection->pass.round = round;
    for (struct job *job; (job = queue_first(queue, inspection->pass.now_us));) {
        struct sort_key turn = queue_sort_key(queue, job);

        if (until && sort_key_compare(&turn, until) >= 0)
            break;
        inspect_job(inspection, job);
    }
    queue_rewind(queue);
}

void schedule_inspect(struct core *core, const struct resource_request *request, struct turn turn,
                      const struct turn *turns_at, int64_t now_us, void (*look)(void *context),
                      void *context)
{
    struct admitted_job room[MOST_ADMITTED_JOBS];
    struct inspection inspection = {
        {core, now_us, .admitted.jobs = room,
         .admitted.avoid_claimed_gpu_types = core->rules->backfill == BACKFILL_OFF},
        request,
        turn,
        turns_at};
    uint32_t least_level = UINT32_MAX;

    VEC_EACH (site, core->cluster.sites.all)
        if (request_allows_site(request, *site) || site_loan(*site, request->origin))
            least_level = MIN(least_level, request_qos(request, *site)->priority);

    struct sort_key last_turn = queue_sort_key_at(&core->queue, turn, least_level);

    lending_note_own_waiting(core, request_allows_origin(request) ? request->origin : NULL);
    VEC_EACH (preemptor, core->preemptors)
        hold_node(&inspection.pass, cluster_node(&core->cluster, preemptor->node_id));
    if (any_lender_has_own_waiting(core, request->origin)) {
        inspect_round(&inspection, ROUND_FIRST, NULL);
        inspect_round(&inspection, ROUND_SECOND, &last_turn);
    } else {
        inspect_round(&inspection, ROUND_FIRST, &last_turn);
    }
    VEC_EACH (group, inspection.later_holds)
        (*group)->hold.active = false;
    VEC_EACH (gpu_type, inspection.later_claims)
        (*gpu_type)->claimed = false;
    look(context);
    clear_claims(&inspection.pass);
    VEC_FREE(inspection.later_holds);
    VEC_FREE(inspection.later_claims);
}

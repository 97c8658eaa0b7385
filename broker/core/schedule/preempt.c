#include "broker/core/schedule/preempt.h"

#include <inttypes.h>
#include <utlist.h>

#include "broker/core/fit/fit.h"
#include "broker/core/fit/headroom.h"
#include "broker/core/fit/limits.h"
#include "broker/core/fit/node_filter.h"
#include "broker/core/fit/reservations.h"
#include "broker/core/jobs/lifecycle.h"
#include "broker/core/model/job_index.h"
#include "broker/core/model/membership.h"

/* This bounds the work of one pass. It is for each site, so that no site can use up another's. */
enum {
    MOST_PREEMPTORS = 128
};

typedef VEC(const struct allocation *) victims;

bool preempt_is_under_way(const struct core *core, const struct job *job)
{
    VEC_EACH (each, core->preemptors)
        if (each->job_id == job->id)
            return true;
    return false;
}

/*
 * Other sites' jobs are stopped first, then the lowest QoS level, then the one that started last.
 */
static int cheapest_first(const void *a, const void *b)
{
    const struct run *x = (*(const struct allocation *const *)a)->run;
    const struct run *y = (*(const struct allocation *const *)b)->run;

    if (run_is_borrowed(x) != run_is_borrowed(y))
        return run_is_borrowed(x) ? -1 : 1;
    if (x->counted_in.qos->priority != y->counted_in.qos->priority)
        return COMPARE(x->counted_in.qos->priority, y->counted_in.qos->priority);
    return x->record->started_us != y->record->started_us
               ? COMPARE(y->record->started_us, x->record->started_us)
               : COMPARE(y->job->id, x->job->id);
}

/* Stopping such a run would not help, because what it frees stays reserved for its user. */
static bool runs_on_reservation(const struct fit_query *query, const struct gpu_group *group,
                                const struct run *run)
{
    VEC_EACH (reserved, group->node->reservations)
        if (reservation_excludes(reserved->reservation, query, group, query->now_us) &&
            user_is_listed(run->job->submission->user, group->node->site,
                           reserved->reservation->users))
            return true;
    return false;
}

/* `room` and `growth` are what the node would have once some of its jobs had stopped. */
static bool would_fit(const struct fit_query *query, const struct gpu_group *group,
                      struct amount room, struct amount growth)
{
    return amount_covers(amount_minus(room, fit_must_leave(query, group, query->now_us, growth)),
                         request_least(query->request, group));
}

/*
 * Returns whether stopping some runs would make room in the group, and lists their allocations
 * in `out`. The list is empty if the runs that are already stopping free enough.
 */
static bool choose_victims(const struct core *core, const struct fit_query *query,
                           const struct gpu_group *group, victims *out)
{
    struct amount room = gpu_group_free(group), growth = {0};
    uint32_t level = candidate_qos(request_candidate(query->request, group->gpu_type))->priority;
    const struct allocation *allocation;

    out->len = 0;
    VEC_EACH (other, core->preemptors)
        if (other->node_id == group->node->id)
            room = amount_minus(room, other->need);
    DL_FOREACH (group->node->allocations, allocation) {
        const struct run *run = allocation->run;
        const struct resource_request *theirs = run->job->request;
        /* A job known only from its node after a restore is spared, since it cannot run again. */
        bool is_candidate = run->state == RUN_RUNNING && run->job->max_attempts &&
                            theirs->wanted->preemptible &&
                            (run_is_borrowed(run) || run->counted_in.qos->priority < level) &&
                            !runs_on_reservation(query, group, run);

        if (is_candidate)
            VEC_PUSH(*out, allocation);
        if (is_candidate || run_is_being_preempted(run)) {
            room = amount_plus(room, allocation_amount_in(allocation, group));
            growth = amount_plus(growth, headroom_growth(query, allocation));
        }
    }
    if (!would_fit(query, group, room, growth))
        return false;
    if (out->len)
        qsort(out->items, out->len, sizeof(struct allocation *), cheapest_first);
    /* Spare every run that is not needed, starting with the most costly to stop. */
    for (size_t i = out->len; i-- > 0;) {
        struct amount without = amount_minus(room, allocation_amount_in(out->items[i], group));
        struct amount less_growth = amount_minus(growth, headroom_growth(query, out->items[i]));

        if (would_fit(query, group, without, less_growth)) {
            room = without;
            growth = less_growth;
            VEC_DROP(*out, i);
        }
    }
    return true;
}

/* Also counts the user's jobs in this QoS for which others are already being stopped. */
static bool would_pass_limit(const struct core *core, const struct fit_query *query,
                             struct site_qos where)
{
    struct qos_usage promised = {0};

    VEC_EACH (each, core->preemptors) {
        const struct job *job = core_job(core, each->job_id);

        if (job && job->phase == PHASE_WAITING && job->submission->user == query->user &&
            cluster_node(&core->cluster, each->node_id)->site == where.site &&
            request_qos(job->request, where.site) == where.qos) {
            promised.running++;
            promised.gpus += job->request->wanted->gpus;
        }
    }
    return limits_passed(query, where, promised) != LIMIT_NONE;
}

static bool make_room(struct core *core, const struct job *job, const struct fit_query *query)
{
    const struct gpu_group *best = NULL;
    size_t fewest = SIZE_MAX;
    victims chosen = {0};

    VEC_EACH (candidate, query->request->candidates) {
        if (candidate->is_remote || node_filter_denies_all(query, candidate) ||
            would_pass_limit(core, query, candidate_site_qos(candidate)))
            continue;
        TREE_EACH (group, &candidate->gpu_type->open, struct gpu_group, in_open) {
            /*
             * If the job fits without any victim, only a hold keeps it out, and preemption is no
             * help.
             */
            if (fit_can_wait_for(query, group) && choose_victims(core, query, group, &chosen) &&
                chosen.len < fewest &&
                (chosen.len || !amount_covers(fit_free_amount(query, group),
                                              request_least(query->request, group)))) {
                best = group;
                fewest = chosen.len;
            }
        }
    }
    if (best && choose_victims(core, query, best, &chosen)) {
        const char *user = job->submission->user->name;

        VEC_EACH (victim, chosen)
            job_stop(core, (*victim)->run->job, STOP_PREEMPT, user,
                     arena_printf(
                         &core->effects_arena, "preempted by job %" PRIu64 " of %s, %s", job->id,
                         user,
                         run_is_borrowed((*victim)->run)
                             ? "whose site owns the node"
                             : arena_printf(&core->effects_arena, "in QoS %s",
                                            request_qos(query->request, best->node->site)->name)));
        VEC_PUSH(core->preemptors,
                 (struct preemptor){job->id, best->node->id, request_least(query->request, best),
                                    query->request->origin});
    }
    VEC_FREE(chosen);
    return best != NULL;
}

/* A job preempts only at its user's own site, and there only borrowers and lower levels. */
static bool could_have_victims(const struct resource_request *request)
{
    VEC_EACH (candidate, request->candidates)
        if (!candidate->is_remote &&
            (candidate_qos(candidate)->priority || candidate->gpu_type->site->loans.len))
            return true;
    return false;
}

void preempt_for(struct core *core, struct job *job, const struct fit_query *query)
{
    if (!core->preemptible_runs || !could_have_victims(query->request))
        return;

    size_t most = MOST_PREEMPTORS;

    VEC_EACH (each, core->preemptors)
        most += each->origin != query->request->origin;
    for (; job && core->preemptors.len < most; job = queue_next_with_same_request(job))
        if (!preempt_is_under_way(core, job) && !make_room(core, job, query))
            return;
}

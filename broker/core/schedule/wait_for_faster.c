#include "broker/core/schedule/wait_for_faster.h"

#include <utlist.h>

#include "base/clock.h"
#include "broker/core/fit/fit.h"
#include "broker/core/fit/forecast.h"
#include "broker/core/fit/node_filter.h"
#include "broker/core/model/job_index.h"
#include "broker/core/queue/queue.h"
#include "proto/model/cost.h"

/* Run times are guesses, so waiting must save a quarter of the time. */
#define CLEARLY_SOONER 0.75
#define LEAST_SAVING_US SECOND_US
/* These bound the work of a pass. */
enum {
    MOST_WAITS = 256,
    MOST_WITH_SAME_REQUEST = 16,
    MOST_GROUPS_SEEN = 64
};

struct faster_gpu {
    struct run *run;
    int64_t ready_us, completion_us;
};

struct faster_search {
    struct core *core;
    const struct fit_query *query;
    int64_t latest_ready_us, latest_completion_us;
    VEC(struct faster_gpu) found;
};

static void look_at_group(struct faster_search *search, const struct candidate *candidate,
                          const struct gpu_group *group)
{
    const struct fit_query *query = search->query;
    struct amount room = fit_room(query, group), need = request_least(query->request, group);
    int64_t span_us =
        forecast_run_us(query, candidate) + forecast_delay_us(query, candidate, group->node);
    const struct allocation *allocation;

    if (group->hold.active || group->node->groups[0].hold.active ||
        node_filter(query, group) != OBSTACLE_NONE)
        return;
    DL_FOREACH (group->node->allocations, allocation) {
        struct run *run = allocation->run;

        if (run->awaited_in_pass == search->core->passes ||
            !amount_covers(amount_plus(room, allocation_amount_in(allocation, group)), need))
            continue;

        int64_t ready_us = forecast_end_us(search->core, run, query->now_us);

        if (ready_us <= search->latest_ready_us &&
            ready_us + span_us <= search->latest_completion_us)
            VEC_PUSH(search->found, (struct faster_gpu){run, ready_us, ready_us + span_us});
    }
}

static void look_at_candidate(struct faster_search *search, const struct candidate *candidate)
{
    int seen = 0;

    /* If a job ahead in the queue wants this GPU type, it would take whatever comes free. */
    if (candidate->gpu_type->wanted_in_pass == search->core->passes ||
        node_filter_denies_all(search->query, candidate) ||
        search->query->now_us + forecast_run_us(search->query, candidate) >=
            search->latest_completion_us)
        return;
    TREE_EACH (group, &candidate->gpu_type->by_next_end, struct gpu_group, in_by_next_end) {
        if (++seen > MOST_GROUPS_SEEN)
            break;
        look_at_group(search, candidate, group);
    }
}

static int soonest_first(const void *a, const void *b)
{
    const struct faster_gpu *x = a, *y = b;

    return x->completion_us != y->completion_us ? COMPARE(x->completion_us, y->completion_us)
                                                : COMPARE(x->run->job->id, y->run->job->id);
}

static struct faster_gpu_wait *wait_of(const struct core *core, const struct job *job)
{
    VEC_EACH (wait, core->waits)
        if (wait->job_id == job->id)
            return wait;
    return NULL;
}

const struct faster_gpu_wait *faster_wait_of(const struct core *core, const struct job *job)
{
    const struct faster_gpu_wait *wait = wait_of(core, job);

    return wait && wait->pass == core->passes ? wait : NULL;
}

/*
 * Whether the job, and those behind it with the same request, would all finish clearly sooner than
 * `completion_us` from now, each by waiting for one run to end. If so, this notes the wait, and no
 * other job may wait for those runs in this pass.
 */
static bool is_worth_waiting(struct core *core, struct job *job, const struct fit_query *query,
                             int64_t completion_us)
{
    struct faster_gpu_wait *wait = wait_of(core, job);
    size_t same_request = queue_subqueue_size(job);
    int64_t latest_us = query->now_us + MIN((int64_t)(CLEARLY_SOONER * (double)completion_us),
                                            completion_us - LEAST_SAVING_US);
    struct faster_search search = {core, query, wait ? wait->until_us : latest_us, latest_us};

    if (job->is_done_waiting || same_request > MOST_WITH_SAME_REQUEST ||
        (!wait && core->waits.len == MOST_WAITS))
        return false;
    VEC_EACH (candidate, query->request->candidates)
        look_at_candidate(&search, candidate);

    bool waits = search.found.len && search.found.len >= same_request;

    if (waits) {
        qsort(search.found.items, search.found.len, sizeof(struct faster_gpu), soonest_first);
        for (size_t i = 0; i < same_request; i++)
            search.found.items[i].run->awaited_in_pass = core->passes;

        const struct faster_gpu *best = search.found.items;

        if (!wait)
            VEC_PUSH(core->waits,
                     (struct faster_gpu_wait){
                         job->id, best->ready_us + forecast_slack_us(attempt_elapsed_us(
                                                       best->run->record, best->ready_us))});
        wait = wait_of(core, job);
        /* The job never waits so long that it would finish later than by starting now. */
        wait->until_us = MIN(wait->until_us,
                             best->ready_us + query->now_us + completion_us - best->completion_us);
        wait->node_id = best->run->node->id;
        wait->pass = core->passes;
    }
    VEC_FREE(search.found);
    return waits;
}

bool faster_wait_instead(struct pass *pass, struct job *job, const struct fit_query *query)
{
    int64_t completion_us = query->request->candidates.len > 1 && forecast_is_informed(query)
                                ? placement_completion_us(&pass->admitted, query)
                                : NEVER_US;

    if (completion_us == NEVER_US || !is_worth_waiting(pass->core, job, query, completion_us) ||
        !pass_hold_room(pass, query, faster_wait_of(pass->core, job)->until_us))
        return false;
    queue_skip_subqueue(&pass->core->queue, job);
    return true;
}

void faster_review(struct core *core, int64_t now_us)
{
    for (size_t i = core->waits.len; i-- > 0;) {
        struct job *job = core_job(core, core->waits.items[i].job_id);

        if (job && job->phase == PHASE_WAITING && now_us < core->waits.items[i].until_us)
            continue;
        if (job)
            job->is_done_waiting = true;
        VEC_DROP(core->waits, i);
    }
}

int64_t faster_next_us(const struct core *core)
{
    int64_t next_us = NEVER_US;

    VEC_EACH (wait, core->waits)
        next_us = MIN(next_us, wait->until_us);
    return next_us;
}

#include "broker/core/fit/forecast.h"

#include "base/clock.h"
#include "broker/core/fit/locality.h"
#include "broker/core/model/run_times.h"

/* A job's start and its report take about this long on a busy node. */
#define LEAST_SLACK_US (200 * MILLISECOND_US)
enum {
    PARTS_OF_SLACK = 10
};

bool forecast_is_informed(const struct fit_query *query)
{
    return query->request->wanted->n_estimates || query->learned;
}

int64_t forecast_run_us(const struct fit_query *query, const struct candidate *candidate)
{
    const Resources *wanted = query->request->wanted;
    int64_t learned_us =
        query->learned && !wanted->n_estimates
            ? run_times_on(query->learned, wanted->gpus ? candidate->gpu_type->model.words : "",
                           candidate->gpu_type->speed)
            : 0;

    /*
     * A short trial often has the same name as the long runs, so its time limit caps what was
     * learned.
     */
    if (candidate->limit_s)
        learned_us = MIN(learned_us, candidate->limit_s * SECOND_US);
    return learned_us ? learned_us : candidate->run_us;
}

int64_t forecast_delay_us(const struct fit_query *query, const struct candidate *candidate,
                          const struct node *node)
{
    uint32_t overload = node->condition->overload_percent;

    return locality_time_us(query->request, node) +
           (overload ? forecast_run_us(query, candidate) / 100 * overload : 0);
}

int64_t forecast_end_us(struct core *core, const struct run *run, int64_t now_us)
{
    struct fit_query query = {run->job->request, .learned = run_times_of(core, run->job)};

    request_resolve(&core->requests, run->job->request);

    const struct candidate *candidate =
        request_candidate(query.request, run->allocations[0].group->gpu_type);
    int64_t started_us = run->record->started_us;

    if (!candidate || !forecast_is_informed(&query))
        return run->limit_us == NEVER_US ? NEVER_US : MAX(run->limit_us, now_us + 1);

    int64_t span_us = run->delay_us + forecast_run_us(&query, candidate);

    while (started_us + span_us + forecast_slack_us(span_us) <= now_us)
        span_us = 2 * span_us + 1;
    return MAX(MIN(started_us + span_us, run->limit_us), now_us + 1);
}

int64_t forecast_slack_us(int64_t span_us)
{
    return span_us / PARTS_OF_SLACK + LEAST_SLACK_US;
}

#include "broker/core/fit/forecast.h"

#include "base/clock.h"
#include "broker/core/fit/locality.h"
#include "broker/core/model/run_times.h"

/* A job's start and its report take about this long on a busy node. */
#define LEAST_SLACK_US (200 * MILLISECOND_US)
enum {
    PARTS_OF_SLACK = 10
};

bool forecast_is_informed(const struct ask *ask)
{
    return ask->demand->wanted->n_estimates || ask->learned;
}

int64_t forecast_run_us(const struct ask *ask, const struct offer *offer)
{
    const Resources *wanted = ask->demand->wanted;
    int64_t learned_us =
        ask->learned && !wanted->n_estimates
            ? run_times_on(ask->learned, wanted->gpus ? offer->pool->model.words : "",
                           offer->pool->speed)
            : 0;

    /* A short trial often has the name of the long runs. */
    if (offer->limit_s)
        learned_us = MIN(learned_us, offer->limit_s * SECOND_US);
    return learned_us ? learned_us : offer->run_us;
}

int64_t forecast_delay_us(const struct ask *ask, const struct offer *offer, const struct node *node)
{
    uint32_t overload = node->condition->overload_percent;

    return travel_time_us(ask->demand, node) +
           (overload ? forecast_run_us(ask, offer) / 100 * overload : 0);
}

int64_t forecast_learned_s(const struct run_times *learned)
{
    const struct model_time *most = NULL;

    for (size_t i = 0; learned && i < learned->models.len; i++)
        if (!most || learned->models.items[i].samples > most->samples)
            most = &learned->models.items[i];
    return most ? MAX(most->mean_us / SECOND_US, 1) : 0;
}

int64_t forecast_end_us(struct core *core, const struct run *run, int64_t now_us)
{
    struct ask ask = {run->job->demand, .learned = run_times_of(core, run->job)};

    demand_resolve(&core->demands, run->job->demand);

    const struct offer *offer = demand_offer(ask.demand, run->bank->pool);
    int64_t started_us = run->record->started_us;

    if (!offer || !forecast_is_informed(&ask))
        return run->limit_us == NEVER_US ? NEVER_US : MAX(run->limit_us, now_us + 1);

    int64_t span_us = run->delay_us + forecast_run_us(&ask, offer);

    while (started_us + span_us + forecast_slack_us(span_us) <= now_us)
        span_us = 2 * span_us + 1;
    return MAX(MIN(started_us + span_us, run->limit_us), now_us + 1);
}

int64_t forecast_slack_us(int64_t span_us)
{
    return span_us / PARTS_OF_SLACK + LEAST_SLACK_US;
}

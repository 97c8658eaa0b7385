/* At each instant jobs end, then jobs arrive, and then one pass runs. */
#include "tools/sim/replay.h"

#include <math.h>
#include <time.h>

#include "base/clock.h"
#include "broker/core/fit/locality.h"
#include "broker/core/schedule/search_task.h"
#include "proto/model/job_spec.h"
#include "tools/print/progress.h"
#include "tools/sim/world.h"

/* The core takes a time of 0 for none. */
#define START_US (24 * HOUR_US)
/* What has not started after so long on an idle grid never will. */
#define MOST_IDLE_US (8 * 24 * HOUR_US)
#define LAST_US (INT64_MAX / 4)

struct job_end {
    int64_t time_us;
    uint64_t job_id;
    struct tree_node in_order;
};

struct replayer {
    struct replay *replay;
    struct world world;
    int64_t now_us, last_event_us;
    size_t arrived, settled;
    VEC(size_t) places; /* in the trace, of each job id less one */
    struct job_end *ends;
    struct tree running;
};

static int64_t processor_us(void)
{
    struct timespec now;

    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * SECOND_US + now.tv_nsec / 1000;
}

static int64_t time_of(double seconds)
{
    return START_US + llround(seconds * SECOND_US);
}

static double seconds_at(int64_t time_us)
{
    return (double)(time_us - START_US) / SECOND_US;
}

static int by_time(const struct tree_node *a, const struct tree_node *b)
{
    const struct job_end *x = CONTAINER_OF(a, struct job_end, in_order),
                         *y = CONTAINER_OF(b, struct job_end, in_order);

    return x->time_us != y->time_us ? COMPARE(x->time_us, y->time_us)
                                    : COMPARE(x->job_id, y->job_id);
}

static void note_start(struct replayer *replayer, uint64_t id)
{
    size_t place = replayer->places.items[id - 1];
    const struct trace_job *job = &replayer->replay->trace->jobs.items[place];
    const struct run *run = core_job(&replayer->world.core, id)->run;
    double run_s = world_run_s(&replayer->world, job, run->record->gpu_model),
           limit_s = job_time_limit_s(run->job->request->wanted, run->record->terms);
    bool times_out = limit_s > 0 && run_s > limit_s;
    int64_t span_us = llround(MIN(times_out ? limit_s : run_s, TRACE_MOST_S) * SECOND_US) +
                      locality_time_us(run->job->request, run->node);
    struct job_end *end_reason = &replayer->ends[place];

    *end_reason = (struct job_end){MIN(replayer->now_us + span_us, LAST_US), id};
    tree_insert(&replayer->running, &end_reason->in_order, by_time);
    replayer->replay->results[place] = (struct job_result){NULL,
                                                           seconds_at(replayer->now_us),
                                                           seconds_at(end_reason->time_us),
                                                           run->node->id - 1,
                                                           job->gpus,
                                                           run->record->cpus,
                                                           times_out};
}

static void end_job(struct replayer *replayer, struct job_end *end_reason)
{
    struct core *core = &replayer->world.core;
    const struct run *run = core_job(core, end_reason->job_id)->run;
    AttemptId id = attempt_id_of(end_reason->job_id, run->record);
    Outcome outcome = OUTCOME__INIT;

    outcome.id = &id;
    outcome.end_reason = replayer->replay->results[end_reason - replayer->ends].timed_out
                             ? END_REASON__END_REASON_TIMED_OUT
                             : END_REASON__END_REASON_EXITED;
    outcome.ran_us = replayer->now_us - run->record->started_us;
    tree_remove(&replayer->running, &end_reason->in_order);
    core_outcome(core, run->node->id, &outcome, replayer->now_us);
    replayer->settled++;
}

/* Unlike a real one, a batch goes on without the jobs that are refused. */
static void submit_next(struct replayer *replayer)
{
    const struct trace *trace = replayer->replay->trace;
    const struct trace_job *first = &trace->jobs.items[replayer->arrived];
    struct core *core = &replayer->world.core;
    uint32_t user_id = world_user(&replayer->world, first)->id;
    VEC(struct job_template) orders = {0};
    struct submit_tally tally = {0};
    struct error error;

    do {
        const struct trace_job *job = &trace->jobs.items[replayer->arrived];
        struct job_template order = world_job_template(&replayer->world, job);

        if (!job->fault && core_may_submit(core, user_id, &order, 1, &tally, &error)) {
            VEC_PUSH(orders, order);
            VEC_PUSH(replayer->places, replayer->arrived);
            continue;
        }
        /* Without the counts that follow, so that the jobs which one limit stops have one cause. */
        if (!job->fault && strstr(error.text, "; you have"))
            *strstr(error.text, "; you have") = '\0';
        replayer->replay->results[replayer->arrived].skip_cause =
            job->fault ? job->fault : arena_strdup(&replayer->replay->arena, error.text);
        replayer->settled++;
        core_drop_template(core, &order);
    } while (++replayer->arrived < trace->jobs.len &&
             trace_share_batch(first, &trace->jobs.items[replayer->arrived]));
    if (orders.len)
        core_submit(core, replayer->places.len - orders.len + 1, user_id,
                    core_stamp(core, replayer->now_us), (uint32_t)orders.len, orders.items,
                    orders.len);
    VEC_EACH (order, orders)
        core_drop_template(core, order);
    VEC_FREE(orders);
}

/* A search takes no time on the made-up clock. */
static void schedule(struct replayer *replayer)
{
    struct core *core = &replayer->world.core;
    int64_t began_us = processor_us();

    core_schedule(core, replayer->now_us);

    struct search_task *search_task = core_take_search_task(core, replayer->now_us);
    int64_t took_us = processor_us() - began_us;

    replayer->replay->longest_pass_us = MAX(replayer->replay->longest_pass_us, took_us);
    core_collect(core);
    VEC_EACH (effect, core->effects)
        if (effect->kind == EFFECT_START)
            note_start(replayer, effect->id);
    core_settle(core);
    for (; search_task; search_task = core_take_search_task(core, replayer->now_us)) {
        search_task_run(search_task);
        core_return_search_task(core, search_task, replayer->now_us);
    }
}

static struct job_end *next_end(const struct replayer *replayer)
{
    return TREE_ITEM(tree_first(&replayer->running), struct job_end, in_order);
}

static int64_t next_arrival_us(const struct replayer *replayer)
{
    const struct trace *trace = replayer->replay->trace;

    return replayer->arrived < trace->jobs.len
               ? time_of(trace->jobs.items[replayer->arrived].arrival_s)
               : NEVER_US;
}

/* False when nothing more will happen. */
static bool step(struct replayer *replayer)
{
    int64_t event_us =
        MIN(next_arrival_us(replayer), next_end(replayer) ? next_end(replayer)->time_us : NEVER_US);
    int64_t pass_us = MAX(core_next_pass_us(&replayer->world.core), replayer->now_us);
    bool is_stuck = pass_us - replayer->last_event_us > MOST_IDLE_US;

    if (event_us == NEVER_US && is_stuck)
        return false;
    replayer->now_us = is_stuck ? event_us : MIN(event_us, pass_us);
    replayer->last_event_us = replayer->now_us == event_us ? event_us : replayer->last_event_us;
    while (next_end(replayer) && next_end(replayer)->time_us <= replayer->now_us)
        end_job(replayer, next_end(replayer));
    while (next_arrival_us(replayer) <= replayer->now_us)
        submit_next(replayer);
    schedule(replayer);
    return true;
}

static void note_unstarted(struct replayer *replayer)
{
    for (size_t i = 0; i < replayer->places.len; i++) {
        struct job *job = core_job(&replayer->world.core, i + 1);

        if (job)
            replayer->replay->results[replayer->places.items[i]].skip_cause =
                arena_printf(&replayer->replay->arena, "it would wait for ever, with the reason %s",
                             core_wait_reason(&replayer->world.core, job, replayer->now_us));
    }
}

void replay_run(struct replay *replay, const struct trace *trace, const struct layout *layout,
                const struct rules *rules, const char *label)
{
    struct replayer replayer = {replay, .now_us = START_US, .last_event_us = START_US,
                                .ends = xcalloc(trace->jobs.len, sizeof(struct job_end))};
    struct progress progress = progress_start(label, trace->jobs.len);
    int64_t began_us = processor_us();

    *replay =
        (struct replay){trace, .results = xcalloc(trace->jobs.len, sizeof(struct job_result))};
    progress.unit = "jobs";
    world_start(&replayer.world, layout, rules, replay);
    while (step(&replayer))
        progress_show(&progress, replayer.settled);
    progress_clear(&progress);
    note_unstarted(&replayer);
    world_free(&replayer.world);
    VEC_FREE(replayer.places);
    free(replayer.ends);
    replay->took_us = processor_us() - began_us;
}

void replay_free(struct replay *replay)
{
    free(replay->results);
    VEC_FREE(replay->nodes);
    arena_free(&replay->arena);
}

/*
 * The event loop of a replay. At each instant jobs end, then jobs arrive, and then one pass runs.
 */
#include "tools/sim/replay.h"

#include <math.h>
#include <time.h>

#include "base/clock.h"
#include "broker/core/fit/locality.h"
#include "proto/model/cost.h"
#include "proto/model/job_spec.h"
#include "tools/print/progress.h"
#include "tools/sim/world.h"

/* The simulated clock starts a day in, because the core takes a time of 0 to mean none. */
#define START_US (24 * HOUR_US)
/* A job that has not started after so long without any event never will. */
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
    VEC(size_t) places; /* for each job id less one, its position in the trace */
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
    const struct run *run = core_job(replayer->world.core, id)->run;
    double run_s = world_run_s(&replayer->world, job, run->record->gpu_model),
           limit_s = job_time_limit_s(run->job->request->wanted, run->record->terms);
    bool times_out = limit_s > 0 && run_s > limit_s;
    int64_t span_us = llround(MIN(times_out ? limit_s : run_s, TRACE_MOST_S) * SECOND_US) +
                      locality_time_us(run->job->request, run->node);
    struct job_end *end = &replayer->ends[place];

    *end = (struct job_end){MIN(replayer->now_us + span_us, LAST_US), id};
    tree_insert(&replayer->running, &end->in_order, by_time);
    replayer->replay->results[place] = (struct job_result){NULL,
                                                           seconds_at(replayer->now_us),
                                                           seconds_at(end->time_us),
                                                           run->node->id - 1,
                                                           job->gpus,
                                                           run->record->cpus,
                                                           times_out};
}

static void end_job(struct replayer *replayer, struct job_end *end)
{
    struct core *core = replayer->world.core;
    const struct run *run = core_job(core, end->job_id)->run;
    AttemptId id = attempt_id_of(end->job_id, run->record);
    Outcome outcome = OUTCOME__INIT;

    outcome.id = &id;
    outcome.end_reason = replayer->replay->results[end - replayer->ends].timed_out
                             ? END_REASON__END_REASON_TIMED_OUT
                             : END_REASON__END_REASON_EXITED;
    outcome.ran_us = attempt_elapsed_us(run->record, replayer->now_us);
    tree_remove(&replayer->running, &end->in_order);
    core_outcome(core, run->node->id, &outcome, replayer->now_us);
    replayer->settled++;
}

/*
 * Submits the next job or batch. Unlike a real batch, it goes on without the jobs that are refused.
 */
static void submit_next(struct replayer *replayer)
{
    const struct trace *trace = replayer->replay->trace;
    const struct trace_job *first = &trace->jobs.items[replayer->arrived];
    struct core *core = replayer->world.core;
    uint32_t user_id = world_user(&replayer->world, first)->id;
    VEC(struct job_template) templates = {0};
    outline_counts tally = {0};
    struct error error;

    do {
        const struct trace_job *job = &trace->jobs.items[replayer->arrived];
        struct job_template template = world_job_template(&replayer->world, job);

        if (!job->fault && core_may_submit(core, user_id, &template, 1, &tally, &error)) {
            VEC_PUSH(templates, template);
            VEC_PUSH(replayer->places, replayer->arrived);
            continue;
        }
        /* Cut off the counts, so that all the jobs which one limit stops have the same cause. */
        if (!job->fault && strstr(error.text, "; you have"))
            *strstr(error.text, "; you have") = '\0';
        replayer->replay->results[replayer->arrived].skip_cause =
            job->fault ? job->fault : arena_strdup(&replayer->replay->arena, error.text);
        replayer->settled++;
        core_drop_template(core, &template);
    } while (++replayer->arrived < trace->jobs.len &&
             trace_share_batch(first, &trace->jobs.items[replayer->arrived]));
    if (templates.len)
        core_submit(core, replayer->places.len - templates.len + 1, user_id,
                    core_stamp(core, replayer->now_us), (uint32_t)templates.len, templates.items,
                    templates.len);
    VEC_EACH (template, templates)
        core_drop_template(core, template);
    VEC_FREE(templates);
    VEC_FREE(tally);
}

/* Runs a pass, and then any searches, which take no time on the simulated clock. */
static void schedule(struct replayer *replayer)
{
    struct core *core = replayer->world.core;
    int64_t began_us = processor_us();

    core_schedule(core, replayer->now_us);

    struct search_task *search_task = core_take_search_task(core, replayer->now_us);
    int64_t took_us = processor_us() - began_us;

    replayer->replay->longest_pass_us = MAX(replayer->replay->longest_pass_us, took_us);

    size_t count;
    const struct effect *effects = core_collect_effects(core, replayer->now_us, &count);

    for (size_t i = 0; i < count; i++)
        if (effects[i].kind == EFFECT_START)
            note_start(replayer, effects[i].id);
    core_clear_effects(core);
    for (; search_task; search_task = core_take_search_task(core, replayer->now_us)) {
        core_run_search_task(search_task, NULL, NULL);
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

/* Advances to the next event or pass. Returns false when nothing more will happen. */
static bool step(struct replayer *replayer)
{
    int64_t event_us =
        MIN(next_arrival_us(replayer), next_end(replayer) ? next_end(replayer)->time_us : NEVER_US);
    int64_t pass_us = MAX(core_next_pass_us(replayer->world.core), replayer->now_us);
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
        struct job *job = core_job(replayer->world.core, i + 1);

        if (job)
            replayer->replay->results[replayer->places.items[i]].skip_cause =
                arena_printf(&replayer->replay->arena, "it would wait for ever, with the reason %s",
                             core_wait_reason(replayer->world.core, job, replayer->now_us));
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

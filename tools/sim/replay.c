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

struct end_reason {
    int64_t time_us;
    uint64_t job_id;
    struct tree_node in_order;
};

struct player {
    struct replay *replay;
    struct world world;
    int64_t now_us, last_event_us;
    size_t arrived, settled;
    VEC(size_t) places; /* in the trace, of each job id less one */
    struct end_reason *endings;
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
    const struct end_reason *x = CONTAINER_OF(a, struct end_reason, in_order),
                            *y = CONTAINER_OF(b, struct end_reason, in_order);

    return x->time_us != y->time_us ? COMPARE(x->time_us, y->time_us)
                                    : COMPARE(x->job_id, y->job_id);
}

static void note_start(struct player *player, uint64_t id)
{
    size_t place = player->places.items[id - 1];
    const struct trace_job *job = &player->replay->trace->jobs.items[place];
    const struct run *run = core_job(&player->world.core, id)->run;
    double run_s = world_run_s(&player->world, job, run->record->gpu_model),
           limit_s = job_time_limit_s(run->job->request->wanted, run->record->terms);
    bool times_out = limit_s > 0 && run_s > limit_s;
    int64_t span_us = llround(MIN(times_out ? limit_s : run_s, TRACE_MOST_S) * SECOND_US) +
                      locality_time_us(run->job->request, run->node);
    struct end_reason *end_reason = &player->endings[place];

    *end_reason = (struct end_reason){MIN(player->now_us + span_us, LAST_US), id};
    tree_insert(&player->running, &end_reason->in_order, by_time);
    player->replay->fates[place] = (struct fate){NULL,
                                                 seconds_at(player->now_us),
                                                 seconds_at(end_reason->time_us),
                                                 run->node->id - 1,
                                                 job->gpus,
                                                 run->record->cpus,
                                                 times_out};
}

static void end_job(struct player *player, struct end_reason *end_reason)
{
    struct core *core = &player->world.core;
    const struct run *run = core_job(core, end_reason->job_id)->run;
    AttemptId id = attempt_id_of(end_reason->job_id, run->record);
    Outcome outcome = OUTCOME__INIT;

    outcome.id = &id;
    outcome.end_reason = player->replay->fates[end_reason - player->endings].timed_out
                             ? END_REASON__END_REASON_TIMED_OUT
                             : END_REASON__END_REASON_EXITED;
    outcome.ran_us = player->now_us - run->record->started_us;
    tree_remove(&player->running, &end_reason->in_order);
    core_outcome(core, run->node->id, &outcome, player->now_us);
    player->settled++;
}

/* Unlike a real one, a batch goes on without the jobs that are refused. */
static void submit_next(struct player *player)
{
    const struct trace *trace = player->replay->trace;
    const struct trace_job *first = &trace->jobs.items[player->arrived];
    struct core *core = &player->world.core;
    uint32_t user_id = world_person(&player->world, first)->id;
    VEC(struct job_template) orders = {0};
    struct submit_tally tally = {0};
    struct error error;

    do {
        const struct trace_job *job = &trace->jobs.items[player->arrived];
        struct job_template order = world_order(&player->world, job);

        if (!job->fault && core_may_submit(core, user_id, &order, 1, &tally, &error)) {
            VEC_PUSH(orders, order);
            VEC_PUSH(player->places, player->arrived);
            continue;
        }
        /* Without the counts that follow, so that the jobs which one limit stops have one cause. */
        if (!job->fault && strstr(error.text, "; you have"))
            *strstr(error.text, "; you have") = '\0';
        player->replay->fates[player->arrived].obstacle =
            job->fault ? job->fault : arena_strdup(&player->replay->arena, error.text);
        player->settled++;
        core_drop_template(core, &order);
    } while (++player->arrived < trace->jobs.len &&
             trace_share_batch(first, &trace->jobs.items[player->arrived]));
    if (orders.len)
        core_submit(core, player->places.len - orders.len + 1, user_id,
                    core_stamp(core, player->now_us), (uint32_t)orders.len, orders.items,
                    orders.len);
    VEC_EACH (order, orders)
        core_drop_template(core, order);
    VEC_FREE(orders);
}

/* A search takes no time on the made-up clock. */
static void schedule(struct player *player)
{
    struct core *core = &player->world.core;
    int64_t began_us = processor_us();

    core_schedule(core, player->now_us);

    struct search_task *search_task = core_take_search_task(core, player->now_us);
    int64_t took_us = processor_us() - began_us;

    player->replay->longest_pass_us = MAX(player->replay->longest_pass_us, took_us);
    core_collect(core);
    VEC_EACH (effect, core->effects)
        if (effect->kind == EFFECT_START)
            note_start(player, effect->id);
    core_settle(core);
    for (; search_task; search_task = core_take_search_task(core, player->now_us)) {
        search_task_run(search_task);
        core_return_search_task(core, search_task, player->now_us);
    }
}

static struct end_reason *next_ending(const struct player *player)
{
    return TREE_ITEM(tree_first(&player->running), struct end_reason, in_order);
}

static int64_t next_arrival_us(const struct player *player)
{
    const struct trace *trace = player->replay->trace;

    return player->arrived < trace->jobs.len ? time_of(trace->jobs.items[player->arrived].arrival_s)
                                             : NEVER_US;
}

/* False when nothing more will happen. */
static bool step(struct player *player)
{
    int64_t event_us =
        MIN(next_arrival_us(player), next_ending(player) ? next_ending(player)->time_us : NEVER_US);
    int64_t pass_us = MAX(core_next_pass_us(&player->world.core), player->now_us);
    bool is_stuck = pass_us - player->last_event_us > MOST_IDLE_US;

    if (event_us == NEVER_US && is_stuck)
        return false;
    player->now_us = is_stuck ? event_us : MIN(event_us, pass_us);
    player->last_event_us = player->now_us == event_us ? event_us : player->last_event_us;
    while (next_ending(player) && next_ending(player)->time_us <= player->now_us)
        end_job(player, next_ending(player));
    while (next_arrival_us(player) <= player->now_us)
        submit_next(player);
    schedule(player);
    return true;
}

static void note_unstarted(struct player *player)
{
    for (size_t i = 0; i < player->places.len; i++) {
        struct job *job = core_job(&player->world.core, i + 1);

        if (job)
            player->replay->fates[player->places.items[i]].obstacle =
                arena_printf(&player->replay->arena, "it would wait for ever, with the reason %s",
                             core_wait_reason(&player->world.core, job, player->now_us));
    }
}

void replay_run(struct replay *replay, const struct trace *trace, const struct layout *layout,
                const struct rules *rules, const char *label)
{
    struct player player = {replay, .now_us = START_US, .last_event_us = START_US,
                            .endings = xcalloc(trace->jobs.len, sizeof(struct end_reason))};
    struct progress progress = progress_start(label, trace->jobs.len);
    int64_t began_us = processor_us();

    *replay = (struct replay){trace, .fates = xcalloc(trace->jobs.len, sizeof(struct fate))};
    progress.unit = "jobs";
    world_start(&player.world, layout, rules, replay);
    while (step(&player))
        progress_show(&progress, player.settled);
    progress_clear(&progress);
    note_unstarted(&player);
    world_free(&player.world);
    VEC_FREE(player.places);
    free(player.endings);
    replay->took_us = processor_us() - began_us;
}

void replay_free(struct replay *replay)
{
    free(replay->fates);
    VEC_FREE(replay->nodes);
    arena_free(&replay->arena);
}

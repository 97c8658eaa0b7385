/* The core under seeded random load, against plain restatements of its rules. */
#include <criterion/criterion.h>

#include "tests/unit/random.h"
#include "tests/unit/sim.h"

TestSuite(properties, .timeout = 120);

enum {
    USERS = 4,
    NODES = 4,
    MOST_JOBS = 1000,
    STEPS = 250
};

static const char *const node_gpus[NODES] = {"a100:8", "a100:4", "l40:4,a100:2", "none"};
static const uint32_t node_cpus[NODES] = {32, 8, 16, 4}, node_gib[NODES] = {64, 16, 32, 8};

struct world {
    struct sim sim;
    uint64_t seed, clock;
    struct {
        uint32_t user;
        uint64_t came;
        struct job_options options;
    } jobs[MOST_JOBS];
    uint64_t last_end[USERS + 1];
};

static JobState state_of(const struct world *world, uint64_t id)
{
    const JobRecord *record = world->sim.records.items[id];

    return record ? record->state : JOB_STATE__PENDING;
}

static bool waits(const struct world *world, uint64_t id)
{
    const JobRecord *record = world->sim.records.items[id];

    return state_of(world, id) == JOB_STATE__PENDING && !(record && record->held);
}

static void submit(struct world *world, struct job_options options)
{
    uint32_t user = 1 + random_below(&world->seed, USERS);

    options.count = 1 + random_below(&world->seed, 3);
    world->clock++;
    for (uint64_t id = sim_submit(&world->sim, user, options); id < world->sim.records.len; id++) {
        world->jobs[id].user = user;
        world->jobs[id].came = world->clock;
        world->jobs[id].options = options;
    }
}

static uint64_t random_job(struct world *world, JobState state)
{
    uint32_t count = (uint32_t)world->sim.records.len - 1,
             start = random_below(&world->seed, count);

    for (uint32_t i = 0; i < count; i++)
        if (state_of(world, 1 + (start + i) % count) == state)
            return 1 + (start + i) % count;
    return 0;
}

static void control_one(struct world *world)
{
    uint64_t id = random_job(world, JOB_STATE__PENDING);

    if (id)
        core_control(world->sim.core, core_job(world->sim.core, id),
                     1 + random_below(&world->seed, 3), "someone", world->sim.now_us);
    sim_advance(&world->sim, 0);
}

static uint64_t plain_next(const struct world *world, uint64_t ended)
{
    uint64_t best = 0, best_came = 0;
    uint32_t ahead[USERS + 1] = {0}, best_ordinal = UINT32_MAX;

    for (uint64_t id = 1; id < world->sim.records.len; id++)
        ahead[world->jobs[id].user] += id != ended && state_of(world, id) == JOB_STATE__RUNNING;
    for (uint64_t id = 1; id < world->sim.records.len; id++) {
        uint32_t user = world->jobs[id].user;
        uint64_t came = MAX(world->jobs[id].came, world->last_end[user]);

        if (waits(world, id) &&
            (++ahead[user] < best_ordinal || (ahead[user] == best_ordinal && came < best_came))) {
            best = id;
            best_ordinal = ahead[user];
            best_came = came;
        }
    }
    return best;
}

static void end_one_and_check_the_next(struct world *world, uint64_t ended)
{
    bool older_waits = false;

    for (uint64_t id = 1; id < ended; id++)
        older_waits |= world->jobs[id].user == world->jobs[ended].user && waits(world, id);
    if (!older_waits)
        world->last_end[world->jobs[ended].user] = ++world->clock;

    uint64_t expected = plain_next(world, ended);
    size_t before = world->sim.started.len;

    sim_finish(&world->sim, ended);
    cr_assert_eq(world->sim.started.len, before + (expected != 0));
    cr_assert(!expected || world->sim.started.items[before] == expected);
}

Test(properties, jobs_start_in_the_order_that_the_rule_gives)
{
    for (uint64_t seed = 0; seed < 100; seed++) {
        struct world world = {.seed = seed};

        sim_start(&world.sim, NULL);
        sim_add_node(&world.sim, "a100:3", "64", "512G");
        for (int step = 0; step < STEPS; step++) {
            uint32_t roll = step ? random_below(&world.seed, 10) : 0;
            uint64_t running = roll > 4 ? random_job(&world, JOB_STATE__RUNNING) : 0;

            /* The requests differ but always fit, so that only the order decides. */
            if (roll < 3)
                submit(&world, (struct job_options){
                                   1, 1, 1 + random_below(&world.seed, seed % 2 ? 3 : 500)});
            else if (running)
                end_one_and_check_the_next(&world, running);
            else
                control_one(&world);
        }
        sim_free(&world.sim);
    }
}

static struct job_options random_options(uint64_t *seed)
{
    static const char *const models[] = {NULL, NULL, "a100", "l40"};
    struct job_options options = {.gpus = random_below(seed, 5)};

    options.model = options.gpus ? models[random_below(seed, 4)] : NULL;
    options.cpus = random_below(seed, 2) * random_below(seed, 12);
    options.mem_mib = random_below(seed, 2) * random_below(seed, 24000);
    options.limit_s = random_below(seed, 2) * random_below(seed, 5000);
    return options;
}

static void check_nothing_is_given_twice(const struct world *world)
{
    uint64_t cpus[NODES] = {0}, mem_mib[NODES] = {0};
    bool taken[NODES][8] = {0}, is_valid = true;

    for (uint64_t id = 1; id < world->sim.records.len; id++) {
        const JobRecord *record = world->sim.records.items[id];
        const struct job_options *options = &world->jobs[id].options;

        if (state_of(world, id) != JOB_STATE__RUNNING)
            continue;

        uint32_t node = record->node_id - 1;

        cpus[node] += record->cpus;
        mem_mib[node] += record->mem_mib;
        is_valid &=
            cpus[node] <= node_cpus[node] && mem_mib[node] <= node_gib[node] * UINT64_C(1024);
        is_valid &= record->n_gpu_uuids == options->gpus && record->cpus >= MAX(options->cpus, 1) &&
                    record->mem_mib >= MAX(options->mem_mib, 1);
        is_valid &= !options->model || gpu_model_matches(options->model, record->gpu_model);
        for (size_t i = 0; i < record->n_gpu_uuids; i++) {
            bool *gpu = &taken[node][record->gpu_uuids[i][2] - '0'];

            is_valid &= !*gpu;
            *gpu = true;
        }
    }
    cr_assert(is_valid);
}

static void disturb_node(struct world *world, uint32_t id)
{
    struct core *core = world->sim.core;
    struct arena arena = {0};
    const struct node *node = cluster_node(&core->cluster, id);

    if (node->reachable) {
        core_node_left(core, id, 0);
    } else {
        core_put_node(core, id, "again", "home", codec_clone(&arena, node->inventory));
        core_node_arrived(core, id, NULL, 0, 0);
    }
    arena_free(&arena);
}

static void drain(struct world *world)
{
    for (uint32_t id = 1; id <= NODES; id++)
        core_node_arrived(world->sim.core, id, NULL, 0, 0);
    sim_advance(&world->sim, 0);
    for (uint64_t id; (id = random_job(world, JOB_STATE__RUNNING));) {
        sim_finish(&world->sim, id);
        check_nothing_is_given_twice(world);
    }
    for (uint64_t id = 1; id < world->sim.records.len; id++)
        cr_assert_not(waits(world, id), "job %d never started", (int)id);
}

Test(properties, nothing_is_given_twice_and_every_job_starts_in_the_end)
{
    static const EndReason endings[] = {
        END_REASON__END_REASON_EXITED, END_REASON__END_REASON_EXITED,
        END_REASON__END_REASON_NOT_STARTED, END_REASON__END_REASON_UNMAPPED};

    for (uint64_t seed = 0; seed < 40; seed++) {
        struct world world = {.seed = seed};
        struct rules rules = rules_default();

        rules.patience_us = 3000 * SECOND_US;
        rules.backfill = seed % 4 ? BACKFILL_EASY : BACKFILL_OFF;
        sim_start(&world.sim, &rules);
        for (size_t i = 0; i < NODES; i++)
            sim_add_node(&world.sim, node_gpus[i],
                         arena_printf(&world.sim.arena, "%u", node_cpus[i]),
                         arena_printf(&world.sim.arena, "%uG", node_gib[i]));
        for (int step = 0; step < STEPS; step++) {
            uint32_t roll = step ? random_below(&world.seed, 12) : 0;
            uint64_t running = roll > 5 ? random_job(&world, JOB_STATE__RUNNING) : 0;

            if (roll < 4)
                submit(&world, random_options(&world.seed));
            else if (roll == 4)
                disturb_node(&world, 1 + random_below(&world.seed, NODES));
            else if (running)
                sim_end(&world.sim, running, endings[random_below(&world.seed, 4)]);
            else
                control_one(&world);
            sim_advance(&world.sim, random_below(&world.seed, 100));
            check_nothing_is_given_twice(&world);
        }
        drain(&world);
        sim_free(&world.sim);
    }
}

/* Every job runs right to its limit, which is the worst case for the job that waits. */
static int64_t end_the_next(struct sim *sim)
{
    int64_t soonest_us = NEVER_US;
    uint64_t soonest = 0;

    VEC_EACH (id, sim->started) {
        const struct job *job = core_job(sim->core, *id);

        if (job && job->run->limit_us < soonest_us) {
            soonest_us = job->run->limit_us;
            soonest = *id;
        }
    }
    sim->now_us = soonest_us;
    sim_finish(sim, soonest);
    return soonest_us;
}

Test(properties, no_stream_of_small_jobs_delays_the_head_past_the_running_limits)
{
    size_t backfilled = 0;

    for (uint64_t round = 0; round < 200; round++) {
        uint64_t seed = round;
        uint32_t longest_s = 0;
        struct sim sim;

        sim_start(&sim, NULL);
        sim_add_node(&sim, "a100:8", "64", "512G");
        sim_add_node(&sim, "a100:8", "64", "512G");
        for (int i = 0; i < 16; i++) {
            struct job_options small = {.gpus = 1, .limit_s = 1 + random_below(&seed, 1000)};

            longest_s = MAX(longest_s, small.limit_s);
            sim_submit(&sim, 1, small);
        }

        int64_t promised_us = sim.now_us + longest_s * SECOND_US;
        uint64_t big = sim_submit(&sim, 2, (struct job_options){.gpus = 8});

        while (!sim_node_of(&sim, big)) {
            for (uint32_t user = 3; user < 5; user++)
                sim_submit(
                    &sim, user,
                    (struct job_options){.gpus = 1, .limit_s = 1 + random_below(&seed, 1000)});
            cr_assert_leq(end_the_next(&sim), promised_us, "round %d", (int)round);
        }
        backfilled += sim.started.len - 17;
        sim_free(&sim);
    }
    cr_assert_gt(backfilled, 1000);
}

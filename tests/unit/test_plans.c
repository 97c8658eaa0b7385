/* How the core plans and runs batches, under each placement. */
#include <criterion/criterion.h>

#include "broker/core/queue/policy.h"
#include "broker/core/schedule/search_task.h"
#include "tests/unit/random.h"
#include "tests/unit/sim.h"

enum {
    ANN = 1,
    BOB = 2,
    MOST_JOBS = 1000
};

static const char *const placements[] = {"min-min",     "qos-min-min", "balanced-min-min",
                                         "ga-adaptive", "ga-linear",   "ga-quantum"};
static struct sim sim;
static uint32_t real_s[MOST_JOBS][2]; /* each job's true run time on an a100 and on an l40 */
static uint32_t search_tasks;

static void tear_down(void)
{
    sim_free(&sim);
}

TestSuite(plans, .fini = tear_down, .timeout = 120);

static void start(const char *placement, const char *first_node, const char *second_node)
{
    struct rules rules = rules_default();

    if (sim.core)
        sim_free(&sim);
    rules.placement = placement_named(placement);
    sim_start(&sim, &rules);
    sim_add_node(&sim, first_node, "64", "64G");
    sim_add_node(&sim, second_node, "64", "64G");
}

static uint64_t submit(uint32_t user, const struct job_options *options, uint32_t count)
{
    uint64_t first = sim_enqueue_batch(&sim, user, options, count);

    for (uint32_t i = 0; i < count; i++)
        memcpy(real_s[first + i], options[i].estimates, sizeof(real_s[0]));
    return first;
}

static int64_t real_end_us(uint64_t id)
{
    const JobRecord *record = sim.records.items[id];

    return sim_node_of(&sim, id)
               ? record->started_us + real_s[id][*record->gpu_model == 'l'] * SECOND_US
               : NEVER_US;
}

/* Advances to the next end of a job or the next pass. Returns false if there is none. */
static bool step(void)
{
    uint64_t next = 1;

    sim_advance(&sim, 0);
    for (struct search_task *search_task;
         (search_task = core_take_search_task(sim.core, sim.now_us)); search_tasks++) {
        search_task_run(search_task);
        core_return_search_task(sim.core, search_task, sim.now_us);
    }
    for (uint64_t id = 2; id < sim.records.len; id++)
        next = real_end_us(id) < real_end_us(next) ? id : next;

    int64_t due_us = MIN(real_end_us(next), core_next_pass_us(sim.core));

    if (due_us == NEVER_US || !sim.core->unfinished)
        return false;
    sim.now_us = MAX(sim.now_us, due_us);
    if (due_us == real_end_us(next))
        sim_finish(&sim, next);
    return true;
}

/* Runs all jobs to their end, and returns how many seconds that took. */
static int64_t run_to_the_end(void)
{
    int64_t began_us = sim.now_us;

    for (int steps = 0; step(); steps++)
        cr_assert_lt(steps, 20000);
    cr_assert_eq(sim.core->unfinished, 0);
    return (sim.now_us - began_us) / SECOND_US;
}

static struct job_options task(uint32_t on_a100, uint32_t on_l40)
{
    return (struct job_options){1, .estimates = {on_a100, on_l40}};
}

Test(plans, the_core_follows_each_placements_schedule)
{
    struct job_options options[40];
    struct time_matrix matrix = time_matrix_new(40, 4);
    int64_t spans_s[ARRAY_LEN(placements)];
    uint64_t seed = 3;

    for (uint32_t i = 0; i < 40; i++) {
        uint32_t size = 1 + random_below(&seed, 50);

        options[i] =
            task(size * (10 + random_below(&seed, 90)), size * (10 + random_below(&seed, 200)));
        for (int slot = 0; slot < 4; slot++)
            time_matrix_row(&matrix, i)[slot] = options[i].estimates[slot >= 2];
    }
    for (size_t i = 0; i < ARRAY_LEN(placements); i++) {
        struct schedule schedule = schedule_new(&matrix);

        start(placements[i], "a100:2", "l40:2");
        submit(ANN, options, 40);
        search_tasks = 0;
        spans_s[i] = run_to_the_end();
        placement_solve_quickly(sim.rules.placement, &matrix, UINT64_MAX, &schedule);
        cr_assert_leq(spans_s[i], schedule_add_up(&matrix, &schedule), "%s", placements[i]);
        cr_assert_eq(search_tasks > 0, i >= 3, "%s", placements[i]);
        cr_assert(i < 2 || spans_s[i] < spans_s[i == 2 ? 0 : 2], "%s", placements[i]);
        schedule_free(&schedule);
    }
    time_matrix_free(&matrix);
}

Test(plans, a_task_that_needs_the_scarce_model_gets_it_first)
{
    struct job_options options[] = {task(100, 120), task(100, 120), task(200, 200)};

    options[2].model = "a100";
    for (int qos = 0; qos < 2; qos++) {
        start(placements[qos], "a100:1", "l40:2");
        submit(ANN, options, 3);
        cr_assert_eq(run_to_the_end(), qos ? 200 : 300);
    }
}

Test(plans, an_arrays_last_tasks_keep_off_a_slow_gpu_and_a_busy_one_is_planned_for)
{
    start("min-min", "a100:1", "l40:1");
    submit(BOB, (struct job_options[]){task(50, 5000)}, 1);
    sim_advance(&sim, 0);
    submit(ANN, (struct job_options[]){task(100, 1000), task(100, 1000), task(100, 1000)}, 3);
    cr_assert_eq(run_to_the_end(), 350);
}

Test(plans, it_waits_for_the_fast_gpu_whatever_the_order_of_the_estimates)
{
    start("min-min", "a100:1", "l40:1");
    submit(ANN, (struct job_options[]){task(100, 1000), task(101, 1010), task(102, 1020)}, 3);
    cr_assert_eq(run_to_the_end(), 303);
}

Test(plans, a_batch_that_is_larger_than_its_plan_leaves_no_gpu_idle)
{
    struct job_options options[900];

    for (uint32_t i = 0; i < 900; i++)
        options[i] = task(100 + i % 7, 800 + i % 7);
    start("min-min", "a100:64", "l40:64");
    submit(ANN, options, 900);
    sim_advance(&sim, 0);
    cr_assert_eq(sim.started.len, 128);
}

Test(plans, a_task_that_waits_for_another_model_keeps_its_patience)
{
    struct job_options options[60], wanted = task(3600, 3600);

    for (uint32_t i = 0; i < 60; i++)
        options[i] =
            (struct job_options){1, .model = i ? "l40" : "a100", .estimates = {3600, 3600 + i}};
    wanted.model = "a100";
    start("balanced-min-min", "a100:1", "l40:2");
    for (int i = 0; i < 60; i++)
        submit(BOB, &wanted, 1);
    sim_advance(&sim, 0);

    uint64_t first = submit(ANN, options, 60);

    run_to_the_end();
    cr_assert_lt(sim.records.items[first]->started_us - sim.records.items[1]->started_us,
                 14 * HOUR_US);
}

Test(plans, it_plans_again_when_an_estimate_or_a_node_fails)
{
    const struct job_options options[] = {task(100, 1000), task(100, 1000), task(100, 1000)};

    start("balanced-min-min", "a100:1", "l40:1");
    real_s[submit(ANN, options, 3)][0] = 100000;
    run_to_the_end();
    cr_assert(*sim.records.items[2]->gpu_model == 'l' && *sim.records.items[3]->gpu_model == 'l');
    cr_assert_lt(sim.records.items[3]->ended_us - sim.records.items[1]->started_us,
                 5000 * SECOND_US);

    start("balanced-min-min", "a100:1", "l40:1");
    submit(ANN, options, 3);
    sim_advance(&sim, 0);
    cr_assert_eq(sim.started.len, 1);
    core_set_drain(sim.core, 1, "someone", "", sim.now_us);
    sim_advance(&sim, 1);
    cr_assert_eq(sim.started.len, 2);
}

/* The plan wants Ann's first task last, so it stays her first waiting job far beyond `patience`. */
Test(plans, choosing_among_a_batch_changes_nobodys_turn)
{
    struct job_options options[30];

    for (uint32_t i = 0; i < 30; i++)
        options[i] = task(10000 + 100 * i, 10000 + 100 * i);
    for (size_t i = 0; i < ARRAY_LEN(placements); i++) {
        int turns[3] = {0};

        start(placements[i], "a100:1", "a100:1");
        submit(ANN, options, 30);
        for (uint32_t j = 0; j < 30; j++)
            submit(BOB, &options[j], 1);
        for (uint32_t j = 0; j < 30; j++)
            submit(3, &options[j], 1);
        run_to_the_end();
        for (size_t j = 0; j < 60; j++) {
            turns[(sim.started.items[j] - 1) / 30]++;
            cr_assert_leq(abs(turns[0] - turns[1]), 3, "%s, start %zu", placements[i], j);
        }
        cr_assert(i != 2 || sim.started.items[0] != 1);
    }
}

static void submit_at_random(uint64_t *seed)
{
    struct job_options options[12];
    uint32_t count = 1 + random_below(seed, 12), gpus = 1 + random_below(seed, 2),
             user = 1 + random_below(seed, 3);
    bool is_estimated = random_below(seed, 3);

    for (uint32_t i = 0; i < count; i++) {
        options[i] = (struct job_options){
            random_below(seed, 6) ? gpus : 1, .model = random_below(seed, 5) ? "" : "l40",
            .name = "job", .limit_s = random_below(seed, 2) * 100000, .attempts = 50};
        options[i].estimates[0] = is_estimated * (1 + random_below(seed, 500));
        options[i].estimates[1] = 1 + random_below(seed, 3000);
    }
    for (uint64_t id = submit(user, options, count); id < sim.records.len; id++)
        for (int model = 0; model < 2; model++)
            real_s[id][model] = random_below(seed, 4) && is_estimated
                                    ? real_s[id][model]
                                    : 1 + random_below(seed, 3000);
}

static void disturb(uint64_t *seed)
{
    struct job *job = core_job(sim.core, 1 + random_below(seed, (uint32_t)sim.records.len - 1));
    uint32_t node = 1 + random_below(seed, 2), what = random_below(seed, 30);

    if (what == 0)
        core_set_drain(sim.core, node, "someone", "", sim.now_us);
    else if (what < 4)
        core_set_drain(sim.core, node, NULL, "", sim.now_us);
    else if (what == 4)
        core_set_rules(sim.core, &sim.rules);
    else if (what == 7)
        core_set_site_rules(sim.core, "home", &sim.rules);
    else if (job && what == 5)
        core_prioritize(sim.core, job, 1);
    else if (job && what == 6 && !job->run)
        core_control(sim.core, job, ACTION__ACTION_CANCEL, "someone", sim.now_us);
    else if (job && what == 7 && job->run)
        sim_end(&sim, job->id, END_REASON__END_REASON_LOST);
}

Test(plans, whatever_fails_every_job_ends_and_none_waits_on_an_idle_grid)
{
    static const char *const policies[] = {"ordinal", "ordinal-gpus", "sjf", "wfq", "round-robin"};
    uint64_t substitutions = 0, idle_rounds = 0;

    for (uint64_t first = 0, seed = 0; first < 120; seed = ++first) {
        start(placements[first % 6], "a100:2,l40:1", "l40:3");
        sim.rules.policy = policy_named(policies[first % ARRAY_LEN(policies)]);
        sim.rules.backfill = (enum backfill)random_below(&seed, 3);
        for (int round = 0; round < 80; round++) {
            if (!round || !random_below(&seed, 8))
                submit_at_random(&seed);
            disturb(&seed);
            step();
            sim_advance(&sim, 0);
            cr_assert(sim.core->queue.running || !sim.core->queue.waiting ||
                          !cluster_node(&sim.core->cluster, 1)->open ||
                          !cluster_node(&sim.core->cluster, 2)->open,
                      "seed %d", (int)first);
            idle_rounds += sim.core->queue.waiting && cluster_node(&sim.core->cluster, 2)->open &&
                           !cluster_node(&sim.core->cluster, 2)->allocations;
        }
        core_set_drain(sim.core, 1, NULL, "", sim.now_us);
        core_set_drain(sim.core, 2, NULL, "", sim.now_us);
        run_to_the_end();
        for (size_t i = 1; i < sim.started.len; i++)
            substitutions += sim.started.items[i] < sim.started.items[i - 1];
    }
    cr_assert(substitutions > 1000 && idle_rounds > 20, "%d, %d", (int)substitutions,
              (int)idle_rounds);
}

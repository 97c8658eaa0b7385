/* Learned run times, a node's load, and single jobs that wait for a faster GPU. */
#include <criterion/criterion.h>

#include "broker/core/model/run_times.h"
#include "broker/core/queue/policy.h"
#include "tests/unit/sim.h"

enum {
    ANN = 1,
    BOB = 2
};

static struct sim sim;
static uint32_t a100, l40;

static void set_up(void)
{
    sim_start(&sim, NULL);
    a100 = sim_add_node(&sim, "a100:1", "8", "64G");
    l40 = sim_add_node(&sim, "l40:1", "8", "64G");
}

static void tear_down(void)
{
    sim_free(&sim);
}

TestSuite(forecasts, .init = set_up, .fini = tear_down, .timeout = 120);

/* Runs a job for so many seconds, and returns its node. */
static uint32_t run_for(uint32_t user, struct job_options options, int64_t seconds,
                        EndReason end_reason)
{
    uint64_t id = sim_submit(&sim, user, options);
    uint32_t node = sim_node_of(&sim, id);

    sim_advance(&sim, seconds);
    sim_end(&sim, id, end_reason);
    return node;
}

static void complete(const char *name, const char *model, int64_t seconds)
{
    run_for(ANN, (struct job_options){1, .name = name, .model = model}, seconds,
            END_REASON__END_REASON_EXITED);
}

static uint32_t place(uint32_t user, struct job_options options)
{
    return run_for(user, options, 1, END_REASON__END_REASON_STOPPED);
}

Test(forecasts, run_times_are_learned_for_each_user_name_and_model)
{
    complete("odd", "a100", 100);
    complete("odd", "l40", 50);
    for (int i = 0; i < 5; i++)
        cr_assert_eq(place(ANN, (struct job_options){1, .name = "odd"}), l40,
                     "only completed jobs count");
    cr_assert_eq(place(BOB, (struct job_options){1, .name = "odd"}), a100);
    cr_assert_eq(place(ANN, (struct job_options){1, .name = "other"}), a100);
    cr_assert_eq(place(ANN, (struct job_options){1, .name = "odd", .estimates = {10, 20}}), a100);
    for (int i = 0; i < 3; i++)
        complete("odd", "l40", 200);
    cr_assert_eq(place(ANN, (struct job_options){1, .name = "odd"}), a100);
}

Test(forecasts, a_time_is_carried_to_other_models_and_old_names_are_forgotten)
{
    complete("first", "l40", 100);

    const struct job *job = core_job(
        sim.core, sim_submit(&sim, ANN, (struct job_options){1, .name = "first", .hold = true}));

    cr_assert_eq(run_times_on(run_times_of(sim.core, job), "a100", REFERENCE_SPEED),
                 70 * SECOND_US);
    for (int i = 1; i < MOST_NAMES_PER_USER; i++)
        complete(arena_printf(&sim.arena, "name%d", i), "a100", 1);
    cr_assert(run_times_of(sim.core, job));
    complete("one more", "a100", 1);
    cr_assert_not(run_times_of(sim.core, job));
}

Test(forecasts, shortest_job_first_goes_by_what_was_learned)
{
    sim.rules.policy = policy_named("sjf");
    complete("long", "a100", 900);
    complete("short", "a100", 100);

    uint64_t first = sim_submit(&sim, BOB, (struct job_options){1, .model = "a100"});

    sim_submit(&sim, ANN, (struct job_options){1, .model = "a100", .name = "long"});
    sim_submit(&sim, ANN, (struct job_options){1, .model = "a100", .name = "short"});
    sim_finish(&sim, first);
    cr_assert(sim_node_of(&sim, first + 2));
}

Test(forecasts, an_overloaded_node_counts_as_slower)
{
    uint32_t twin = sim_add_node(&sim, "a100:1", "8", "64G");
    Condition condition = CONDITION__INIT;

    condition.overload_percent = 25;
    core_node_condition(sim.core, a100, &condition, sim.now_us);
    cr_assert_eq(place(ANN, (struct job_options){1}), twin);
    condition.overload_percent = 100;
    core_node_condition(sim.core, twin, &condition, sim.now_us);
    cr_assert_eq(place(ANN, (struct job_options){1}), a100);
    core_node_condition(sim.core, a100, &condition, sim.now_us);
    cr_assert_eq(place(ANN, (struct job_options){1}), l40);
}

static const struct job_options brief = {1, .model = "a100", .estimates = {100, 100}},
                                prefers_a100 = {1, .estimates = {100, 1000}};

Test(forecasts, a_job_waits_for_a_faster_gpu_and_holds_up_nobody)
{
    uint64_t first = sim_submit(&sim, BOB, brief), waiter = sim_submit(&sim, ANN, prefers_a100);

    cr_assert_not(sim_node_of(&sim, waiter));
    cr_assert_eq(place(BOB, (struct job_options){1}), l40);
    cr_assert_eq(place(3, prefers_a100), l40, "only one can have that GPU next");
    sim_advance(&sim, 100);
    sim_finish(&sim, first);
    cr_assert_eq(sim_node_of(&sim, waiter), a100);
}

Test(forecasts, it_stops_waiting_when_the_gpu_is_overdue)
{
    sim_submit(&sim, BOB, brief);

    uint64_t waiter = sim_submit(&sim, ANN, prefers_a100);
    int64_t waits_s = (core_next_pass_us(sim.core) - sim.now_us) / SECOND_US;

    cr_assert_eq(waits_s, 110);
    sim_advance(&sim, waits_s);
    cr_assert_not(sim_node_of(&sim, waiter));
    sim_advance(&sim, 1);
    cr_assert_eq(sim_node_of(&sim, waiter), l40);
}

Test(forecasts, it_stops_waiting_when_the_node_is_gone)
{
    sim_submit(&sim, BOB, brief);

    uint64_t waiter = sim_submit(&sim, ANN, prefers_a100);

    core_node_left(sim.core, a100, 0);
    sim_advance(&sim, 0);
    cr_assert_eq(sim_node_of(&sim, waiter), l40);
}

Test(forecasts, it_does_not_wait_for_a_small_gain_on_a_guess_or_behind_another)
{
    sim_submit(&sim, BOB, brief);
    cr_assert_eq(place(ANN, (struct job_options){1, .estimates = {100, 230}}), l40);
    cr_assert_eq(place(ANN, (struct job_options){1, .limit_s = 100000}), l40);
    sim_submit(&sim, 3, brief);
    cr_assert_eq(place(ANN, prefers_a100), l40);
}

Test(forecasts, a_short_trial_does_not_wait_as_the_long_runs_of_its_name_would)
{
    complete("train", "a100", 36000);
    sim_submit(&sim, BOB, brief);
    cr_assert_eq(place(ANN, (struct job_options){1, .name = "train", .limit_s = 300}), l40);
    cr_assert_not(
        sim_node_of(&sim, sim_submit(&sim, ANN, (struct job_options){1, .name = "train"})));
}

Test(forecasts, a_wide_job_that_waits_keeps_the_node_that_it_passed_over)
{
    uint32_t slow = sim_add_node(&sim, "l40:2", "8", "64G");

    sim_add_node(&sim, "a100:2", "8", "64G");
    core_set_drain(sim.core, a100, "someone", "", sim.now_us);
    core_set_drain(sim.core, l40, "someone", "", sim.now_us);
    sim_submit(&sim, BOB, (struct job_options){2, .limit_s = 9000, .estimates = {100, 1000}});

    uint64_t waiter = sim_submit(&sim, ANN, (struct job_options){2, .estimates = {100, 1000}});

    cr_assert_eq(place(3, (struct job_options){1, .limit_s = 60}), slow);
    cr_assert_not(sim_node_of(&sim, sim_submit(&sim, 3, (struct job_options){1})));
    sim_advance(&sim, 111);
    cr_assert_eq(sim_node_of(&sim, waiter), slow);
}

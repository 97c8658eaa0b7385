/* Worked examples of each policy, of predictive backfill and of preemption. */
#include <criterion/criterion.h>
#include <math.h>

#include "broker/core/queue/fair_share.h"
#include "broker/core/queue/policy.h"
#include "proto/model/job_spec.h"
#include "tests/unit/random.h"
#include "tests/unit/sim.h"

enum {
    A = 1,
    B,
    C,
    HOLDER,
    HOUR_S = 3600
};

static struct sim sim;

static void start(const char *policy, const char *gpus)
{
    struct rules rules = rules_default();

    rules.policy = policy_named(policy);
    VEC_PUSH(rules.qos, (struct qos){"low", "", .priority = 1});
    VEC_PUSH(rules.qos, (struct qos){"high", "", .priority = 3});
    VEC_PUSH(rules.users, (struct user_rule){"user3", 3 * USUAL_SHARE});
    sim_start(&sim, &rules);
    sim_add_node(&sim, gpus, "64", "640G");
}

static void tear_down(void)
{
    sim_free(&sim);
}

TestSuite(policies, .fini = tear_down, .timeout = 60);

#define SUBMIT(user, ...) sim_submit(&sim, user, (struct job_options){__VA_ARGS__})

/* Ends the job that started last, and each one that follows it. Returns their ids in order. */
static const char *order_from_here(void)
{
    const char *order = "";

    for (size_t i = sim.started.len - 1; i < sim.started.len; i++) {
        size_t before = sim.started.len;

        sim_finish(&sim, sim.started.items[i]);
        for (; before < sim.started.len; before++)
            order = arena_printf(&sim.arena, "%s%s%d", order, *order ? " " : "",
                                 (int)sim.started.items[before]);
    }
    return order;
}

static void expect_order(const char *expected)
{
    const char *order = order_from_here();

    cr_assert_str_eq(order, expected, "the order is %s, not %s", order, expected);
}

static void start_with_one_busy_gpu(const char *policy)
{
    start(policy, "a100:1");
    SUBMIT(HOLDER, .gpus = 1);
}

Test(policy_table, the_list_of_names_follows_it)
{
    cr_assert_str_eq(
        policy_names(),
        "ordinal, ordinal-gpus, fcfs, sjf, edf, priority, round-robin, fair-share or wfq");
}

Test(policies, fcfs_goes_by_submission)
{
    start_with_one_busy_gpu("fcfs");
    SUBMIT(A, .gpus = 1, .count = 2);
    SUBMIT(B, .gpus = 1);
    SUBMIT(A, .gpus = 1);
    expect_order("2 3 4 5");
}

Test(policies, sjf_goes_by_estimate_and_else_by_limit)
{
    start_with_one_busy_gpu("sjf");
    SUBMIT(A, .gpus = 1, .limit_s = 300);
    SUBMIT(B, .gpus = 1, .limit_s = 9000, .estimates = {200, 200});
    SUBMIT(A, .gpus = 1, .limit_s = 100);
    SUBMIT(C, .gpus = 1, .limit_s = 300);
    expect_order("4 3 2 5");
}

Test(policies, edf_goes_by_deadline_and_those_without_go_last)
{
    start_with_one_busy_gpu("edf");
    SUBMIT(A, .gpus = 1);
    SUBMIT(A, .gpus = 1, .deadline_s = 9000);
    SUBMIT(B, .gpus = 1, .deadline_s = 5000);
    SUBMIT(A, .gpus = 1, .deadline_s = 7000);
    expect_order("4 5 3 2");
}

/* At the end the levels are 1 + 2.5, 3 + 1, 1 + 1 and 3 + 0. */
Test(policies, priority_rises_a_level_for_each_hour_of_waiting)
{
    start_with_one_busy_gpu("priority");
    SUBMIT(A, .gpus = 1, .qos = "low");
    sim_advance(&sim, HOUR_S * 3 / 2);
    SUBMIT(B, .gpus = 1, .qos = "high");
    SUBMIT(A, .gpus = 1, .qos = "low");
    sim_advance(&sim, HOUR_S);
    SUBMIT(B, .gpus = 1, .qos = "high");
    expect_order("3 2 5 4");
}

Test(policies, under_priority_a_stream_of_urgent_jobs_starves_nobody)
{
    int hours = 0;

    start_with_one_busy_gpu("priority");

    uint64_t low = SUBMIT(A, .gpus = 1);

    for (; !sim_node_of(&sim, low) && hours < 100; hours++) {
        SUBMIT(B, .gpus = 1, .qos = "high");
        sim_advance(&sim, HOUR_S);
        sim_finish(&sim, sim.started.items[sim.started.len - 1]);
    }
    cr_assert_eq(hours, 4);
}

/* Unlike the ordinal policy, round-robin takes no notice of what a user already runs. */
Test(policies, round_robin_gives_each_user_a_turn)
{
    start("round-robin", "a100:3");
    SUBMIT(A, .gpus = 1, .count = 2);
    SUBMIT(HOLDER, .gpus = 1);
    SUBMIT(A, .gpus = 1, .count = 3);
    SUBMIT(B, .gpus = 1, .count = 3);
    SUBMIT(C, .gpus = 1);
    expect_order("7 10 4 8 5 9 6");
}

/* A's job would be their fifth GPU, and B's their third, fourth, fifth and sixth. */
static void expect_after_one_wide_job_and_two_narrow(const char *policy, const char *expected)
{
    const char *order = "";

    start(policy, "a100:6");
    SUBMIT(A, .gpus = 4);
    SUBMIT(B, .gpus = 1, .count = 2);
    SUBMIT(A, .gpus = 1);
    SUBMIT(B, .gpus = 1, .count = 4);
    for (int i = 0; i < 5; i++) {
        sim_add_node(&sim, "a100:1", "8", "64G");
        sim_advance(&sim, 0);
        order = arena_printf(&sim.arena, "%s%d", order, (int)sim.started.items[3 + i]);
    }
    cr_assert_str_eq(order, expected);
}

Test(policies, ordinal_counts_jobs)
{
    expect_after_one_wide_job_and_two_narrow("ordinal", "45678");
}

Test(policies, ordinal_gpus_counts_gpus)
{
    expect_after_one_wide_job_and_two_narrow("ordinal-gpus", "56478");
}

static void use_for(uint32_t user, int64_t seconds)
{
    uint64_t id = SUBMIT(user, .gpus = 1);

    sim_advance(&sim, seconds);
    sim_finish(&sim, id);
}

/* Usage over share is 2 for A, 1 for B, and 4.5 / 3 for C. */
Test(policies, fair_share_goes_by_usage_over_share)
{
    cr_assert(fabs(fair_share_factor(0.3875, 0.3) - 0.408479) < 1e-6);
    cr_assert(fabs(fair_share_factor(0.15, 0.05) - 0.125) < 1e-12);
    start("fair-share", "a100:1");
    use_for(A, 2000);
    use_for(B, 1000);
    use_for(C, 4500);
    SUBMIT(HOLDER, .gpus = 1);
    for (uint32_t user = A; user <= C; user++)
        SUBMIT(user, .gpus = 1);
    expect_order("6 7 5");
}

/* A's job holds the GPU for 5,000 s, but its node has run it for only 500. */
Test(policies, fair_share_counts_only_the_time_that_a_job_ran)
{
    start("fair-share", "a100:1");

    uint64_t job = SUBMIT(A, .gpus = 1);
    AttemptId id = attempt_id_of(job, sim.records.items[job]);

    sim_advance(&sim, 5000);
    core_outcome(sim.core, sim_node_of(&sim, job),
                 &(Outcome){.id = &id,
                            .end_reason = END_REASON__END_REASON_EXITED,
                            .ran_us = 500 * SECOND_US},
                 sim.now_us);

    double usage = queue_user(&sim.core->queue, A)->record.usage;

    use_for(B, 500);
    cr_assert(fabs(usage / queue_user(&sim.core->queue, B)->record.usage - 1) < 0.01);
}

/* After two half-lives, A's 3,000 s count as 750. */
Test(policies, fair_share_forgets_old_usage)
{
    start("fair-share", "a100:1");
    use_for(A, 3000);
    sim_advance(&sim, 2 * (int64_t)sim.rules.half_life_s);
    use_for(B, 800);
    use_for(C, 2100);
    SUBMIT(HOLDER, .gpus = 1);
    for (uint32_t user = A; user <= C; user++)
        SUBMIT(user, .gpus = 1);
    expect_order("7 5 6");
}

/*
 * Past the virtual time, the tags are 100, 200 and 300 for A; 250 for B; and 120, 240 and 360 for
 * C.
 */
Test(policies, wfq_goes_by_finish_tag)
{
    start_with_one_busy_gpu("wfq");
    SUBMIT(A, .gpus = 1, .limit_s = 100, .count = 3);
    SUBMIT(B, .gpus = 1, .limit_s = 250);
    SUBMIT(C, .gpus = 1, .limit_s = 360, .count = 3);
    expect_order("2 6 3 7 5 4 8");
}

Test(policies, under_wfq_a_latecomer_has_saved_nothing_up)
{
    start("wfq", "a100:1");
    SUBMIT(A, .gpus = 1, .limit_s = 100, .count = 7);
    for (uint64_t id = 1; id <= 4; id++)
        sim_finish(&sim, id);
    SUBMIT(B, .gpus = 1, .limit_s = 90, .count = 3);
    expect_order("8 6 9 7 10");
}

Test(policies, without_ordinals_nice_gains_nothing_on_others)
{
    start_with_one_busy_gpu("fcfs");
    SUBMIT(A, .gpus = 1);
    SUBMIT(B, .gpus = 1);
    SUBMIT(A, .gpus = 1, .nice = -5);
    expect_order("3 4 2");
}

Test(policies, a_nice_job_does_not_starve_behind_one_that_cannot_start)
{
    start_with_one_busy_gpu("priority");
    core_set_drain(sim.core, sim_add_node(&sim, "l40:1", "8", "64G"), "operator", "", sim.now_us);
    SUBMIT(A, .gpus = 1, .model = "a100", .nice = 1);
    SUBMIT(B, .gpus = 1, .model = "a100");
    SUBMIT(A, .gpus = 1, .model = "l40");
    SUBMIT(B, .gpus = 1, .model = "a100");
    expect_order("3 2 5");
}

/*
 * One of two GPUs is busy for 1,000 s, and a job waits for both. A and B then submit jobs whose
 * limits are too long for the gap. Returns whose job is backfilled, if any.
 */
static const char *backfilled(enum backfill backfill)
{
    start("fcfs", "a100:2");
    sim.rules.backfill = backfill;
    use_for(A, 400);
    use_for(A, 800);
    use_for(B, 100);
    SUBMIT(HOLDER, .gpus = 1, .limit_s = 1000);
    SUBMIT(C, .gpus = 2);
    sim_enqueue(&sim, A, (struct job_options){.gpus = 1, .limit_s = 5000});
    SUBMIT(B, .gpus = 1, .limit_s = 5000);
    return sim.started.items[sim.started.len - 1] == 4 ? "" : sim_node_of(&sim, 7) ? "B" : "A";
}

Test(policies, easy_backfill_goes_by_limits)
{
    cr_assert_str_eq(backfilled(BACKFILL_EASY), "");
}

Test(policies, predictive_backfill_goes_by_the_last_two_runs_shortest_first)
{
    cr_assert_str_eq(backfilled(BACKFILL_PREDICTIVE), "B");
    /* A's 600 s still fit after 300, and no longer after 500. */
    sim_advance(&sim, 300);
    sim_finish(&sim, 7);
    cr_assert(sim_node_of(&sim, 6));
    SUBMIT(A, .gpus = 1, .limit_s = 5000);
    sim_advance(&sim, 500);
    sim_finish(&sim, 6);
    cr_assert_not(sim_node_of(&sim, 8));
}

static bool is_preempted(uint64_t id)
{
    return sim.records.items[id]->preempted;
}

Test(policies, preemption_stops_the_fewest_and_youngest_and_keeps_their_room)
{
    start("fcfs", "a100:4");
    for (int i = 0; i < 3; i++) {
        SUBMIT(A, .gpus = 1, .preemptible = true, .attempts = 5);
        sim_advance(&sim, 10);
    }
    SUBMIT(A, .gpus = 1);

    uint64_t older = SUBMIT(C, .gpus = 1), urgent = SUBMIT(B, .gpus = 2, .qos = "high");

    cr_assert(!is_preempted(1) && is_preempted(2) && is_preempted(3) && !is_preempted(4));
    sim_end(&sim, 3, END_REASON__END_REASON_PREEMPTED);
    cr_assert(!sim_node_of(&sim, 3) && !sim_node_of(&sim, older) && !is_preempted(1));
    sim_end(&sim, 2, END_REASON__END_REASON_PREEMPTED);
    cr_assert(sim_node_of(&sim, urgent));
    sim_finish(&sim, urgent);
    cr_assert(sim_node_of(&sim, 2) && sim_node_of(&sim, 3));
}

static void add_up(void *total, const struct job *first, uint32_t count)
{
    (void)first;
    *(uint32_t *)total += count;
}

static void expect_jobs_ahead_as_counted_one_by_one(const char *policy)
{
    struct queue *queue = &sim.core->queue;

    queue_refresh(queue, sim.now_us);
    for (struct job *job = core_job_from(sim.core, 1); job; job = core_job_after(sim.core, job)) {
        if (job->phase != PHASE_WAITING)
            continue;

        struct sort_key own = queue_sort_key(queue, job);
        uint32_t expected = 0, found = 0;

        for (struct job *other = core_job_from(sim.core, 1); other;
             other = core_job_after(sim.core, other)) {
            struct sort_key theirs =
                other->phase == PHASE_WAITING ? queue_sort_key(queue, other) : own;

            expected += sort_key_compare(&theirs, &own) < 0;
        }
        cr_assert(queue_each_ahead(queue, job, add_up, &found));
        cr_assert_eq(found, expected, "%s, job %d: %u, not %u", policy, (int)job->id, found,
                     expected);
    }
}

Test(policies, the_jobs_ahead_of_each_job_are_those_with_a_lower_sort_key)
{
    static const char *const policies[] = {"ordinal",  "ordinal-gpus", "fcfs",       "sjf", "edf",
                                           "priority", "round-robin",  "fair-share", "wfq"};

    for (uint64_t round = 0; round < 4 * ARRAY_LEN(policies); round++) {
        const char *policy = policies[round % ARRAY_LEN(policies)];
        uint64_t seed = round + 1;

        if (round)
            sim_free(&sim);
        start(policy, "a100:4");
        for (int i = 0; i < 40; i++) {
            struct job_options options = {0};

            options.gpus = 1 + random_below(&seed, 3);
            options.limit_s = HOUR_S << random_below(&seed, 3);
            options.count = 1 + random_below(&seed, 3);
            options.nice = (int32_t)random_below(&seed, 3);
            options.qos = random_below(&seed, 2) ? "low" : "high";
            options.deadline_s = random_below(&seed, 3) * 1000 * HOUR_S;

            uint64_t id = sim_submit(&sim, A + random_below(&seed, 3), options);

            if (!random_below(&seed, 10))
                core_prioritize(sim.core, core_job(sim.core, id),
                                (int32_t)random_below(&seed, 3) - 1);
            sim_advance(&sim, random_below(&seed, HOUR_S));
        }
        expect_jobs_ahead_as_counted_one_by_one(policy);
    }
}

Test(qos_limit, a_users_small_jobs_overtake_their_large_one_only_while_it_must_wait_anyway)
{
    struct rules rules = rules_default();
    struct sim lab;

    rules.default_qos = "normal";
    VEC_PUSH(rules.qos, (struct qos){"normal", "", .max_gpus_per_user = 4});
    sim_start(&lab, &rules);
    sim_add_node(&lab, "a100:8", "64", "512G");

    uint64_t earlier = sim_submit(&lab, 1, (struct job_options){2});
    uint64_t large = sim_submit(&lab, 1, (struct job_options){4});

    sim_advance(&lab, 1);

    uint64_t small = sim_submit(&lab, 1, (struct job_options){1, .count = 100});

    cr_assert(sim_node_of(&lab, small + 1) && !sim_node_of(&lab, small + 2));
    sim_finish(&lab, earlier);
    sim_finish(&lab, small);
    cr_assert_not(sim_node_of(&lab, small + 2));
    sim_finish(&lab, small + 1);
    cr_assert(sim_node_of(&lab, large));

    /* A job that starts in the same pass, but before the large one's turn, has not overtaken it. */
    sim_enqueue(&lab, 2, (struct job_options){2});
    sim_enqueue(&lab, 2, (struct job_options){4});
    cr_assert(sim_node_of(&lab, sim_submit(&lab, 2, (struct job_options){1})));
    sim_free(&lab);
}

/* Worked examples of order, backfill and placement. */
#include <criterion/criterion.h>

#include "proto/model/job_spec.h"
#include "tests/unit/sim.h"

enum {
    A = 1,
    B,
    C,
    HOUR_S = 3600
};

static struct sim sim;

static void set_up(void)
{
    sim_start(&sim, NULL);
}

static void tear_down(void)
{
    sim_free(&sim);
}

TestSuite(schedule, .init = set_up, .fini = tear_down, .timeout = 60);

#define SUBMIT(user, ...) sim_submit(&sim, user, (struct job_options){__VA_ARGS__})
#define ENQUEUE(user, ...) sim_enqueue(&sim, user, (struct job_options){__VA_ARGS__})
#define NODE_OF(id) sim_node_of(&sim, id)

static void expect_flood_order(const uint64_t *expected, size_t count)
{
    sim_add_node(&sim, "a100:1", "8", "64G");
    SUBMIT(A, .gpus = 1, .count = 100);
    SUBMIT(B, .gpus = 1, .count = 2);
    SUBMIT(C, .gpus = 1);
    for (size_t i = 0; i < count; i++) {
        cr_assert(sim.started.len == i + 1 && sim.started.items[i] == expected[i], "start %zu", i);
        sim_finish(&sim, expected[i]);
    }
}

Test(schedule, users_take_turns_on_one_gpu)
{
    expect_flood_order((uint64_t[]){1, 101, 103, 2, 102, 3, 4}, 7);
}

Test(schedule, ties_by_submission_let_a_flood_keep_the_gpu)
{
    sim.rules.ties_by_submission = true;
    expect_flood_order((uint64_t[]){1, 2, 3, 4}, 4);
}

Test(schedule, an_end_does_not_count_while_an_older_job_waits)
{
    sim_add_node(&sim, "a100:2", "8", "64G");

    uint64_t blocker = SUBMIT(C, .gpus = 1, .limit_s = 100), older = SUBMIT(A, .gpus = 2);
    uint64_t filler = SUBMIT(A, .gpus = 1, .limit_s = 10), later = SUBMIT(B, .gpus = 2);

    sim_finish(&sim, filler);
    sim_finish(&sim, blocker);
    cr_assert(NODE_OF(older) && !NODE_OF(later));
}

Test(schedule, backfill_takes_only_what_ends_in_time_or_is_spare)
{
    sim_add_node(&sim, "a100:8", "64", "512G");
    SUBMIT(A, .gpus = 4, .limit_s = 100);

    uint64_t big = SUBMIT(B, .gpus = 7, .limit_s = 100);
    uint64_t endless = SUBMIT(C, .gpus = 1, .count = 2);

    cr_assert(NODE_OF(endless) && !NODE_OF(endless + 1), "one GPU is spare");
    cr_assert_not(NODE_OF(SUBMIT(C, .gpus = 1, .limit_s = 101)));
    cr_assert(NODE_OF(SUBMIT(C, .gpus = 1, .limit_s = 100)));
    sim_advance(&sim, 100);
    sim_finish(&sim, 1);
    cr_assert_not(NODE_OF(big));
    sim_finish(&sim, sim.records.len - 1);
    cr_assert(NODE_OF(big));
}

Test(schedule, a_backfill_hold_covers_cores_and_memory_too)
{
    sim_add_node(&sim, "a100:1", "8", "8G");
    SUBMIT(A, .gpus = 1, .cpus = 1, .mem_mib = 1024, .limit_s = 100);
    SUBMIT(B, .gpus = 1, .cpus = 6, .mem_mib = 6144);
    cr_assert_not(NODE_OF(SUBMIT(C, .cpus = 3, .mem_mib = 1)));
    cr_assert_not(NODE_OF(SUBMIT(C, .cpus = 1, .mem_mib = 2049)));
    cr_assert(NODE_OF(SUBMIT(C, .cpus = 2, .mem_mib = 2048)));
}

Test(schedule, without_limits_the_nearest_node_is_held_and_short_jobs_fill_it)
{
    sim_add_node(&sim, "a100:8", "64", "512G");
    sim_add_node(&sim, "a100:8", "64", "512G");
    SUBMIT(A, .gpus = 1, .count = 16);
    cr_assert(NODE_OF(1) == 1 && NODE_OF(9) == 2);

    uint64_t big = SUBMIT(B, .gpus = 8), stream = SUBMIT(A, .gpus = 1, .count = 100);

    sim_finish(&sim, 9);
    cr_assert_not(NODE_OF(stream));
    sim_finish(&sim, 10);
    sim_finish(&sim, 1);
    cr_assert_eq(NODE_OF(stream), 1, "the other node is not held");
    cr_assert_not(NODE_OF(SUBMIT(C, .gpus = 1, .limit_s = HOUR_S + 1)));

    uint64_t filler = SUBMIT(C, .gpus = 1, .limit_s = HOUR_S);

    cr_assert_eq(NODE_OF(filler), 2);
    for (uint64_t id = 11; id <= 16; id++)
        sim_finish(&sim, id);
    sim_finish(&sim, filler);
    cr_assert_eq(NODE_OF(big), 2);
}

Test(schedule, patience_runs_out_by_itself)
{
    sim_add_node(&sim, "a100:8", "64", "512G");
    SUBMIT(B, .cpus = 1);

    uint64_t first = SUBMIT(A, .gpus = 1, .count = 2), big = SUBMIT(B, .gpus = 8);

    cr_assert_eq(core_next_pass_us(sim.core), sim.now_us + SECOND_US * 12 * HOUR_S);
    cr_assert(NODE_OF(SUBMIT(C, .gpus = 1)), "ordinal 1 goes before ordinal 2");
    sim_finish(&sim, big + 1);
    sim_advance(&sim, (int64_t)12 * HOUR_S);
    cr_assert_not(NODE_OF(SUBMIT(C, .gpus = 1)));
    sim_finish(&sim, first);
    sim_finish(&sim, first + 1);
    cr_assert(NODE_OF(big));
}

Test(schedule, a_wait_for_one_model_holds_up_no_other_however_long_the_queue)
{
    for (int backfill = 0; backfill < 2; backfill++) {
        sim_free(&sim);
        sim_start(&sim, NULL);
        sim.rules.backfill = backfill;
        sim_add_node(&sim, "a100:8", "64", "512G");
        sim_add_node(&sim, "l40:8", "64", "512G");
        SUBMIT(A, .gpus = 7, .model = "a100", .limit_s = HOUR_S);
        for (uint32_t mem_mib = 1; mem_mib <= 2000; mem_mib++)
            ENQUEUE(A, .gpus = 8, .model = "a100", .mem_mib = mem_mib, .count = 10);
        cr_assert_eq(NODE_OF(SUBMIT(A, .gpus = 1, .model = "l40")), 2);
        cr_assert_eq(NODE_OF(SUBMIT(A, .gpus = 1, .model = "a100", .limit_s = 1)),
                     (uint32_t)backfill);
    }
}

Test(schedule, the_job_that_completes_soonest_chooses_first)
{
    uint32_t l40 = sim_add_node(&sim, "l40:1", "8", "64G");
    uint32_t a100 = sim_add_node(&sim, "a100:1", "8", "64G");
    uint64_t slow = ENQUEUE(A, .gpus = 1, .estimates = {6000, 7000});
    uint64_t quick = SUBMIT(B, .gpus = 1, .estimates = {600, 1500});

    cr_assert(NODE_OF(quick) == a100 && NODE_OF(slow) == l40);
}

Test(schedule, placement_costs_no_job_its_place)
{
    uint32_t l40 = sim_add_node(&sim, "l40:1", "8", "64G");
    uint32_t a100 = sim_add_node(&sim, "a100:1", "8", "64G");
    uint64_t anywhere = ENQUEUE(A, .gpus = 1, .estimates = {60, 90});
    uint64_t needs_a100 = SUBMIT(B, .gpus = 1, .model = "a100");

    cr_assert(NODE_OF(needs_a100) == a100 && NODE_OF(anywhere) == l40);
}

Test(schedule, a_stated_estimate_beats_an_equal_guess)
{
    sim_add_node(&sim, "a800:8", "64", "512G");
    sim_add_node(&sim, "a100:8", "64", "512G");
    cr_assert_eq(NODE_OF(SUBMIT(A, .gpus = 1, .estimates = {600, 1500})), 2);
}

Test(schedule, defaults_are_a_share_that_shrinks_to_half)
{
    sim_add_node(&sim, "a100:1", "16", "16G");

    uint64_t small = SUBMIT(A, .gpus = 0), large = SUBMIT(B, .gpus = 1);

    cr_assert(sim.records.items[small]->cpus == 1 && sim.records.items[small]->mem_mib == 1024);
    cr_assert(sim.records.items[large]->cpus == 15 && sim.records.items[large]->mem_mib == 15360);
    sim_finish(&sim, large);
    sim_finish(&sim, small);
    SUBMIT(A, .cpus = 9, .mem_mib = 1);
    cr_assert_not(NODE_OF(SUBMIT(B, .gpus = 1)), "7 cores are less than half");
}

Test(schedule, jobs_without_gpus_keep_off_gpu_hosts)
{
    sim_add_node(&sim, "a100:1", "2", "16G");
    sim_add_node(&sim, "none", "64", "16G");
    cr_assert_eq(NODE_OF(SUBMIT(A, .cpus = 1)), 2);
}

Test(schedule, a_declined_job_moves_on_and_fails_at_the_last_node)
{
    sim_add_node(&sim, "a100:1", "8", "64G");
    sim_add_node(&sim, "a100:1", "8", "64G");

    uint64_t job = SUBMIT(A, .gpus = 1);

    sim_end(&sim, job, END_REASON__END_REASON_UNMAPPED);
    cr_assert(NODE_OF(job) == 2 && sim.records.items[job]->attempts == 1);
    cr_assert_not(NODE_OF(SUBMIT(A, .gpus = 1)));
    cr_assert_eq(NODE_OF(SUBMIT(B, .gpus = 1)), 1, "the exclusion is for one user only");
    sim_end(&sim, job, END_REASON__END_REASON_UNMAPPED);
    cr_assert_eq(sim.records.items[job]->state, JOB_STATE__FAILED);
}

Test(schedule, an_exclusion_that_runs_out_frees_the_node_by_itself)
{
    sim_add_node(&sim, "a100:1", "8", "64G");
    core_node_left(sim.core, sim_add_node(&sim, "a100:1", "8", "64G"), 0);

    uint64_t job = SUBMIT(A, .gpus = 1);

    sim_end(&sim, job, END_REASON__END_REASON_UNMAPPED);
    cr_assert_not(NODE_OF(job));
    sim_advance(&sim, HOUR_S);
    cr_assert_eq(NODE_OF(job), 1);
}

Test(schedule, a_job_that_is_handed_back_keeps_the_time_it_has_waited)
{
    sim_add_node(&sim, "a100:1", "8", "64G");
    sim_add_node(&sim, "a100:1", "8", "64G");
    SUBMIT(B, .gpus = 1, .count = 2);

    uint64_t job = SUBMIT(A, .gpus = 1);

    sim_advance(&sim, (int64_t)12 * HOUR_S);
    sim_finish(&sim, 1);
    sim_end(&sim, job, END_REASON__END_REASON_UNMAPPED);
    cr_assert(queue_is_overdue(core_job(sim.core, job)));
}

Test(schedule, after_a_restart_jobs_wait_a_moment_for_every_node)
{
    sim_add_node(&sim, "l40:1", "8", "64G");
    core_node_left(sim.core, sim_add_node(&sim, "a100:1", "8", "64G"), 0);

    uint64_t job = ENQUEUE(A, .gpus = 1, .estimates = {600, 1500});

    core_await_nodes(sim.core, sim.now_us, 0);
    sim_advance(&sim, 1);
    cr_assert_not(NODE_OF(job));
    core_node_arrived(sim.core, 2, NULL, 0, 0);
    sim_advance(&sim, 0);
    cr_assert_eq(NODE_OF(job), 2);

    core_node_left(sim.core, 2, 0);
    job = ENQUEUE(A, .gpus = 1);
    core_await_nodes(sim.core, sim.now_us, 0);
    sim_advance(&sim, 4);
    cr_assert_eq(NODE_OF(job), 1, "a node that stays away is not waited for");
}

Test(schedule, a_signed_time_limit_comes_before_the_one_in_the_terms)
{
    static const struct {
        uint32_t signed_s, in_terms_s, effective_s;
    } cases[] = {{60, 600, 60}, {600, 60, 600}, {60, 0, 60}, {0, 600, 600}, {0, 0, 0}};
    uint32_t node = sim_add_node(&sim, "none", "8", "64G");

    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        struct job *job = core_job(sim.core, ENQUEUE(A, .limit_s = cases[i].signed_s));
        JobRecord record = JOB_RECORD__INIT;
        Terms terms = TERMS__INIT;

        terms.time_limit_s = cases[i].in_terms_s;
        cr_assert_eq(job_time_limit_s(job->request->wanted, &terms), cases[i].effective_s);
        cr_assert_eq(job_time_limit_s(job->request->wanted, NULL), cases[i].signed_s);

        /* The core must plan with the limit that the worker enforces. */
        record.state = JOB_STATE__RUNNING;
        record.node_id = node;
        record.started_us = sim.now_us;
        record.terms = &terms;
        core_restore_job(sim.core, job->id, &record);
        cr_assert_eq(job->run->limit_us,
                     cases[i].effective_s ? sim.now_us + cases[i].effective_s * SECOND_US
                                          : NEVER_US,
                     "case %zu", i);
    }
}

/* Jobs without GPUs leave a node's unused GPUs usable. */
#include <criterion/criterion.h>
#include <string.h>

#include "tests/unit/random.h"
#include "tests/unit/sim.h"

enum {
    ANN = 1,
    BOB = 2,
    GIB = 1024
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

TestSuite(headroom, .init = set_up, .fini = tear_down, .timeout = 120);

static uint32_t running_among(uint64_t first, uint32_t count)
{
    uint32_t running = 0;

    for (uint64_t id = first; id < first + count; id++)
        running += sim_node_of(&sim, id) != 0;
    return running;
}

Test(headroom, every_unused_gpu_still_starts_a_job)
{
    static const struct {
        const char *cpus;
        struct job_options filler;
        uint32_t fillers_running;
    } cases[] = {{"8", {0}, 4},
                 {"6", {0}, 2},
                 {"12", {0}, 6},
                 {"64", {.cpus = 10}, 3},
                 {"64", {.mem_mib = 15 * GIB}, 2},
                 {"8", {.limit_s = 60}, 4}};

    for (size_t i = 0; i < 2 * ARRAY_LEN(cases); i++) {
        struct job_options filler = cases[i / 2].filler;

        sim_add_node(&sim, "a100:4", cases[i / 2].cpus, "64G");
        filler.count = 40;
        cr_assert_eq(running_among(sim_submit(&sim, ANN, filler), 40), cases[i / 2].fillers_running,
                     "case %zu", i / 2);
        for (int gpu = 0; gpu < 4; gpu++)
            cr_assert(
                sim_node_of(&sim, sim_submit(&sim, i % 2 ? ANN : BOB, (struct job_options){1})),
                "case %zu, GPU %d", i / 2, gpu);
        tear_down();
        set_up();
    }
}

Test(headroom, a_job_with_gpus_may_take_all_of_it)
{
    sim_add_node(&sim, "a100:4", "12", "64G");
    sim_submit(&sim, ANN, (struct job_options){.count = 20});

    uint64_t wide = sim_submit(&sim, ANN, (struct job_options){4});

    cr_assert_eq(sim.records.items[wide]->cpus, 6);
    sim_finish(&sim, wide);
    cr_assert(sim_node_of(&sim, sim_submit(&sim, ANN, (struct job_options){1, .cpus = 6})));
}

Test(headroom, none_is_kept_without_an_unused_gpu)
{
    sim_add_node(&sim, "none", "8", "64G");
    sim_add_node(&sim, "a100:2", "8", "64G");
    sim_submit(&sim, BOB, (struct job_options){2, 1, GIB});
    cr_assert_eq(running_among(sim_submit(&sim, ANN, (struct job_options){.count = 20}), 20),
                 8 + 7);
}

Test(headroom, it_follows_the_partitions_defaults)
{
    VEC_PUSH(sim.rules.partitions, (struct partition){"a100", "a100", "", .cpus_per_gpu = 2,
                                                      .mem_per_gpu_mib = 2 * (uint64_t)GIB});
    sim_add_node(&sim, "a100:4", "32", "64G");
    cr_assert_eq(running_among(sim_submit(&sim, ANN, (struct job_options){.count = 40}), 40), 28);
    cr_assert_eq(running_among(sim_submit(&sim, BOB, (struct job_options){1, .count = 4}), 4), 4);
}

Test(headroom, a_job_that_fits_no_other_way_runs)
{
    sim_add_node(&sim, "a100:1", "16", "64G");

    uint64_t wide = sim_submit(&sim, ANN, (struct job_options){.cpus = 12});
    uint64_t whole = sim_submit(&sim, ANN, (struct job_options){.cpus = 16});

    sim_finish(&sim, wide);
    cr_assert(sim_node_of(&sim, whole));
}

Test(headroom, a_job_that_fits_elsewhere_waits_for_that_node_while_it_is_open)
{
    uint32_t with_gpus = sim_add_node(&sim, "a100:4", "8", "64G");
    uint32_t without = sim_add_node(&sim, "none", "8", "64G");
    uint64_t first = sim_submit(&sim, ANN, (struct job_options){.cpus = 8, .count = 2});

    cr_assert(sim_node_of(&sim, first) == without && !sim_node_of(&sim, first + 1));
    core_set_drain(sim.core, without, "root", "", sim.now_us);
    sim_advance(&sim, 0);
    cr_assert_eq(sim_node_of(&sim, first + 1), with_gpus);
}

Test(headroom, with_as_few_cores_as_gpus_only_one_job_takes_a_gpus_core)
{
    sim_add_node(&sim, "a100:8", "8", "64G");

    uint64_t first = sim_submit(&sim, ANN, (struct job_options){.count = 20});

    cr_assert_eq(running_among(first, 20), 1);
    cr_assert_eq(running_among(sim_submit(&sim, BOB, (struct job_options){1, .count = 7}), 7), 7);
    sim_finish(&sim, first);
    cr_assert_eq(running_among(first, 20), 1);
}

Test(headroom, why_names_it)
{
    Explanation why = EXPLANATION__INIT;

    sim_add_node(&sim, "a100:4", "8", "64G");

    uint64_t waiting = sim_submit(&sim, ANN, (struct job_options){.cpus = 3, .count = 2}) + 1;

    core_explain(sim.core, core_job(sim.core, waiting), false, sim.now_us, &sim.arena, &why);
    cr_assert(strstr(why.lines[why.n_lines - 1], "node1 keeps 4 cores and 32G of memory for them"),
              "%s", why.lines[why.n_lines - 1]);
    cr_assert_str_eq(why.would_start[0], "-c 1 --mem 8G");
}

Test(headroom, a_higher_qos_preempts_to_get_beside_it)
{
    VEC_PUSH(sim.rules.qos, (struct qos){"high", "", .priority = 1});
    sim_add_node(&sim, "a100:4", "8", "64G");

    uint64_t low =
        sim_submit(&sim, ANN, (struct job_options){.count = 4, .preemptible = true, .attempts = 9});
    uint64_t high = sim_submit(&sim, BOB, (struct job_options){.qos = "high"});

    cr_assert(sim.records.items[low + 3]->preempted && !sim.records.items[low + 2]->preempted);
    sim_end(&sim, low + 3, END_REASON__END_REASON_PREEMPTED);
    cr_assert(sim_node_of(&sim, high));
}

static uint64_t oldest_running(void)
{
    VEC_EACH (id, sim.started)
        if (sim_node_of(&sim, *id))
            return *id;
    return 0;
}

/* The stream's jobs have no limit, and come from a user whose turn is after the waiting job's. */
Test(headroom, no_stream_of_other_jobs_starves_a_job_without_gpus)
{
    for (uint64_t round = 0; round < 300; round++) {
        uint64_t seed = round;
        uint32_t cpus = 4 + random_below(&seed, 20);

        sim_add_node(&sim, "a100:4", arena_printf(&sim.arena, "%u", cpus), "64G");
        for (int i = 0; i < 6; i++)
            sim_submit(&sim, BOB,
                       (struct job_options){random_below(&seed, 2), random_below(&seed, 4)});
        sim_advance(&sim, 1);

        size_t in_the_way = sim.started.len + 1;
        uint64_t job =
            sim_submit(&sim, ANN, (struct job_options){.cpus = 1 + random_below(&seed, cpus)});

        for (size_t ends = 0; !sim_node_of(&sim, job); ends++) {
            cr_assert_lt(ends, in_the_way, "round %d", (int)round);
            sim_advance(&sim, 1);
            for (int i = 0; i < 3; i++)
                sim_submit(&sim, BOB,
                           (struct job_options){random_below(&seed, 3), random_below(&seed, 4)});
            sim_finish(&sim, oldest_running());
        }
        tear_down();
        set_up();
    }
}

/* The placements, on matrices. */
#include <criterion/criterion.h>

#include "broker/core/search/evolution.h"
#include "tests/unit/random.h"
#include "tools/sim/baselines.h"

TestSuite(search, .timeout = 120);

static const char *const searches[] = {"ga-adaptive", "ga-linear", "ga-quantum"};

/* With few values, so that there are ties; some machines are late, and some cannot serve. */
static struct etc random_etc(uint64_t *seed, uint32_t tasks, uint32_t machines, uint32_t values)
{
    struct etc etc = etc_new(tasks, machines);

    for (uint32_t task = 0; task < tasks; task++) {
        uint32_t sure = random_below(seed, machines), is_choosy = !random_below(seed, 3);

        for (uint32_t machine = 0; machine < machines; machine++)
            etc_row(&etc, task)[machine] = is_choosy && machine != sure && random_below(seed, 2)
                                               ? INFINITY
                                               : 1.0 + random_below(seed, values);
    }
    for (uint32_t machine = 0; machine < machines; machine++)
        etc.ready[machine] = random_below(seed, 3) ? 0 : random_below(seed, 5 * values);
    return etc;
}

static struct schedule solve(const char *name, const struct etc *etc, struct search_terms terms)
{
    struct schedule schedule = schedule_new(etc);

    placement_solve(placement_named(name) ? placement_named(name) : baseline_named(name), etc,
                    &terms, &schedule);
    return schedule;
}

static double makespan_of(const char *name, const struct etc *etc, struct search_terms terms)
{
    struct schedule schedule = solve(name, etc, terms);
    double makespan = schedule_add_up(etc, &schedule);

    schedule_free(&schedule);
    return makespan;
}

static bool agree(const struct etc *etc, struct schedule a, struct schedule b)
{
    bool are_equal = memcmp(a.machine_of, b.machine_of, etc->tasks * sizeof(uint32_t)) == 0;

    schedule_free(&a);
    schedule_free(&b);
    return are_equal;
}

static const struct search_terms brief = {1, SEARCH_WORK_PER_MS};

Test(search, the_shortcut_gives_the_textbooks_schedule_ties_and_all)
{
    for (uint64_t first = 0, seed = 0; first < 500; seed = ++first) {
        uint32_t tasks = 1 + random_below(&seed, 60), machines = 1 + random_below(&seed, 8);
        struct etc etc = random_etc(&seed, tasks, machines, first % 2 ? 3 : 1000);

        cr_assert(
            agree(&etc, solve("min-min", &etc, brief), solve("textbook-min-min", &etc, brief)),
            "seed %d", (int)first);
        etc_free(&etc);
    }
}

Test(search, tasks_that_need_scarce_machines_go_first)
{
    const double no = INFINITY;
    /* One can go anywhere, one to two machines, and one to the first alone. */
    struct etc etc = {3, 3, (double[]){1, 2, 2, 2, 3, no, 3, no, no}, (double[3]){0}};
    struct search_terms unmended = {.skips_polish = true};

    cr_assert_eq(makespan_of("min-min", &etc, brief), 6);
    cr_assert_eq(makespan_of("qos-min-min", &etc, brief), 5);
    cr_assert_eq(makespan_of("balanced-min-min", &etc, unmended), 3);
}

static double best_makespan(const struct etc *etc)
{
    struct schedule each = schedule_new(etc);
    double best = INFINITY;

    for (uint32_t task = 0; task < etc->tasks;) {
        double makespan = schedule_add_up(etc, &each);

        best = MIN(best, makespan);
        for (task = 0; task < etc->tasks && ++each.machine_of[task] == etc->machines; task++)
            each.machine_of[task] = 0;
    }
    schedule_free(&each);
    return best;
}

Test(search, small_problems_are_solved_and_the_bound_is_below_them)
{
    int missed = 0;

    for (uint64_t first = 0, seed = 0; first < 100; seed = ++first) {
        uint32_t tasks = 1 + random_below(&seed, 7), machines = 1 + random_below(&seed, 3);
        struct etc etc = random_etc(&seed, tasks, machines, 100);
        struct prices prices = prices_find(&etc, 300);
        double best = best_makespan(&etc);

        cr_assert_leq(prices.bound, best * (1 + 1e-9), "seed %d", (int)first);
        for (size_t i = 0; i < ARRAY_LEN(searches); i++)
            missed += makespan_of(searches[i], &etc, brief) != best;
        free(prices.of);
        etc_free(&etc);
    }
    cr_assert_leq(missed, 6);
}

Test(search, a_search_repeats_and_is_never_worse_than_min_min_however_short)
{
    for (uint64_t first = 0, seed = 0; first < 90; seed = ++first) {
        uint32_t tasks = 1 + random_below(&seed, 80), machines = 1 + random_below(&seed, 8);
        struct etc etc = random_etc(&seed, tasks, machines, first % 2 ? 2 : 1000);
        struct search_terms terms = {
            first, random_below(&seed, 4) * (uint64_t)SEARCH_WORK_PER_MS / 3, first % 5 == 0};
        const char *name = searches[first % 3];

        cr_assert_leq(makespan_of(name, &etc, terms), makespan_of("min-min", &etc, terms),
                      "seed %d", (int)first);
        cr_assert(agree(&etc, solve(name, &etc, terms), solve(name, &etc, terms)), "seed %d",
                  (int)first);
        etc_free(&etc);
    }
}

Test(search, each_search_gains_by_itself_and_nears_the_bound_with_its_polish)
{
    struct etc etc = random_etc(&(uint64_t){7}, 120, 6, 1000);

    memset(etc.ready, 0, etc.machines * sizeof(double));

    struct search_terms terms = {1, (uint64_t)30 * SEARCH_WORK_PER_MS},
                        bare = {1, terms.work, true};
    struct prices prices = prices_find(&etc, 1000);

    for (size_t i = 0; i < ARRAY_LEN(searches); i++) {
        cr_assert_lt(makespan_of(searches[i], &etc, bare),
                     0.97 * makespan_of("min-min", &etc, terms), "%s", searches[i]);
        cr_assert_lt(makespan_of(searches[i], &etc, terms), 1.025 * prices.bound, "%s",
                     searches[i]);
    }
    free(prices.of);
    etc_free(&etc);
}

Test(search, the_bound_is_tight_among_equal_machines)
{
    struct etc etc = etc_new(300, 30);

    /* Ten machines each of three speeds, on which all of the work takes 300 * 6 / (60 + 30 + 10).
     */
    for (size_t cell = 0; cell < (size_t)300 * 30; cell++)
        etc.times[cell] = (double[]){1, 2, 6}[cell % 30 / 10];

    struct prices prices = prices_find(&etc, 1000);

    cr_assert_float_eq(prices.bound, 18, 0.4);
    free(prices.of);
    etc_free(&etc);
}

static double no_time_left(void *calls)
{
    ++*(int *)calls;
    return 1;
}

Test(search, a_search_stops_when_its_time_is_up)
{
    struct etc etc = random_etc(&(uint64_t){7}, 50, 4, 1000);

    for (size_t i = 0; i < ARRAY_LEN(searches); i++) {
        int calls = 0;

        cr_assert_lt(makespan_of(searches[i], &etc,
                                 (struct search_terms){1, brief.work, false, no_time_left, &calls}),
                     INFINITY);
        cr_assert(calls > 0 && calls < 5, "%s: %d", searches[i], calls);
    }
    etc_free(&etc);
}

Test(search, the_operators_follow_their_formulas)
{
    double mild[] = {9, 10, 11}, steep[] = {1, 14, 15};
    float gene[] = {0.6F, 0.8F, 0};

    cr_assert(adaptive_rate(0.5, 1, 2, 6) == 0.5 && adaptive_rate(0.5, 5, 2, 6) == 0.125);
    cr_assert(adaptive_rate(1, 6, 2, 6) > 0 && adaptive_rate(1, 6, 2, 6) < 0.01);

    scale_linearly(mild, 3);
    scale_linearly(steep, 3);
    cr_assert(fabs(mild[0]) < 1e-9 && fabs(mild[1] - 10) < 1e-9 && fabs(mild[2] - 20) < 1e-9);
    cr_assert(steep[0] < 1e-9 && fabs(steep[1] + steep[2] - 30) < 1e-9 && steep[2] < 20);

    rotate_towards(gene, 3, 0, 0.01);
    cr_assert_float_eq(asin((double)gene[0]), asin(0.6) + 0.01 * M_PI, 1e-6);
    for (int i = 0; i < 100; i++)
        rotate_towards(gene, 3, 0, 0.01);
    cr_assert(fabs(gene[1] - 0.1) < 1e-5 && fabs(gene[0] * gene[0] - 0.99) < 1e-5 && gene[2] == 0);
}

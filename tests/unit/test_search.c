/* Tests of the placements on time matrices, without the core. */
#include <criterion/criterion.h>

#include "broker/core/search/evolution.h"
#include "tests/unit/random.h"
#include "tools/sim/baselines.h"

TestSuite(search, .timeout = 120);

static const char *const searches[] = {"ga-adaptive", "ga-linear", "ga-quantum"};

/* Few distinct `values` make ties. Some machines are ready late, and some cannot run some tasks. */
static struct time_matrix random_matrix(uint64_t *seed, uint32_t tasks, uint32_t machines,
                                        uint32_t values)
{
    struct time_matrix matrix = time_matrix_new(tasks, machines);

    for (uint32_t task = 0; task < tasks; task++) {
        uint32_t sure = random_below(seed, machines), is_restricted = !random_below(seed, 3);

        for (uint32_t machine = 0; machine < machines; machine++)
            time_matrix_row(&matrix, task)[machine] =
                is_restricted && machine != sure && random_below(seed, 2)
                    ? INFINITY
                    : 1.0 + random_below(seed, values);
    }
    for (uint32_t machine = 0; machine < machines; machine++)
        matrix.ready[machine] = random_below(seed, 3) ? 0 : random_below(seed, 5 * values);
    return matrix;
}

static struct schedule solve(const char *name, const struct time_matrix *matrix,
                             struct search_terms terms)
{
    struct schedule schedule = schedule_new(matrix);

    placement_solve(placement_named(name) ? placement_named(name) : baseline_named(name), matrix,
                    &terms, &schedule);
    return schedule;
}

static double makespan_of(const char *name, const struct time_matrix *matrix,
                          struct search_terms terms)
{
    struct schedule schedule = solve(name, matrix, terms);
    double makespan = schedule_add_up(matrix, &schedule);

    schedule_free(&schedule);
    return makespan;
}

static bool agree(const struct time_matrix *matrix, struct schedule a, struct schedule b)
{
    bool are_equal = memcmp(a.machine_of, b.machine_of, matrix->tasks * sizeof(uint32_t)) == 0;

    schedule_free(&a);
    schedule_free(&b);
    return are_equal;
}

static const struct search_terms brief = {1, SEARCH_WORK_PER_MS};

Test(search, min_min_gives_the_textbooks_schedule_ties_and_all)
{
    for (uint64_t first = 0, seed = 0; first < 500; seed = ++first) {
        uint32_t tasks = 1 + random_below(&seed, 60), machines = 1 + random_below(&seed, 8);
        struct time_matrix matrix = random_matrix(&seed, tasks, machines, first % 2 ? 3 : 1000);

        cr_assert(agree(&matrix, solve("min-min", &matrix, brief),
                        solve("textbook-min-min", &matrix, brief)),
                  "seed %d", (int)first);
        time_matrix_free(&matrix);
    }
}

Test(search, tasks_that_need_scarce_machines_go_first)
{
    const double no = INFINITY;
    /* One task can run anywhere, one on two machines, and one on the first machine alone. */
    struct time_matrix matrix = {3, 3, (double[]){1, 2, 2, 2, 3, no, 3, no, no}, (double[3]){0}};
    struct search_terms no_descent = {.skips_anneal = true};

    cr_assert_eq(makespan_of("min-min", &matrix, brief), 6);
    cr_assert_eq(makespan_of("qos-min-min", &matrix, brief), 5);
    cr_assert_eq(makespan_of("balanced-min-min", &matrix, no_descent), 3);
}

static double best_makespan(const struct time_matrix *matrix)
{
    struct schedule each = schedule_new(matrix);
    double best = INFINITY;

    for (uint32_t task = 0; task < matrix->tasks;) {
        double makespan = schedule_add_up(matrix, &each);

        best = MIN(best, makespan);
        for (task = 0; task < matrix->tasks && ++each.machine_of[task] == matrix->machines; task++)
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
        struct time_matrix matrix = random_matrix(&seed, tasks, machines, 100);
        struct duals duals = duals_find(&matrix, 300);
        double best = best_makespan(&matrix);

        cr_assert_leq(duals.bound, best * (1 + 1e-9), "seed %d", (int)first);
        for (size_t i = 0; i < ARRAY_LEN(searches); i++)
            missed += makespan_of(searches[i], &matrix, brief) != best;
        free(duals.of);
        time_matrix_free(&matrix);
    }
    cr_assert_leq(missed, 6);
}

Test(search, a_search_repeats_and_is_never_worse_than_min_min_however_short)
{
    for (uint64_t first = 0, seed = 0; first < 90; seed = ++first) {
        uint32_t tasks = 1 + random_below(&seed, 80), machines = 1 + random_below(&seed, 8);
        struct time_matrix matrix = random_matrix(&seed, tasks, machines, first % 2 ? 2 : 1000);
        struct search_terms terms = {
            first, random_below(&seed, 4) * (uint64_t)SEARCH_WORK_PER_MS / 3, first % 5 == 0};
        const char *name = searches[first % 3];

        cr_assert_leq(makespan_of(name, &matrix, terms), makespan_of("min-min", &matrix, terms),
                      "seed %d", (int)first);
        cr_assert(agree(&matrix, solve(name, &matrix, terms), solve(name, &matrix, terms)),
                  "seed %d", (int)first);
        time_matrix_free(&matrix);
    }
}

Test(search, each_search_gains_by_itself_and_nears_the_bound_with_annealing)
{
    struct time_matrix matrix = random_matrix(&(uint64_t){7}, 120, 6, 1000);

    memset(matrix.ready, 0, matrix.machines * sizeof(double));

    struct search_terms terms = {1, (uint64_t)30 * SEARCH_WORK_PER_MS},
                        bare = {1, terms.work, true};
    struct duals duals = duals_find(&matrix, 1000);

    for (size_t i = 0; i < ARRAY_LEN(searches); i++) {
        cr_assert_lt(makespan_of(searches[i], &matrix, bare),
                     0.97 * makespan_of("min-min", &matrix, terms), "%s", searches[i]);
        cr_assert_lt(makespan_of(searches[i], &matrix, terms), 1.025 * duals.bound, "%s",
                     searches[i]);
    }
    free(duals.of);
    time_matrix_free(&matrix);
}

Test(search, the_bound_is_tight_among_equal_machines)
{
    struct time_matrix matrix = time_matrix_new(300, 30);

    /* With ten machines at each of three speeds, all the work takes 300 * 6 / (60 + 30 + 10). */
    for (size_t cell = 0; cell < (size_t)300 * 30; cell++)
        matrix.times[cell] = (double[]){1, 2, 6}[cell % 30 / 10];

    struct duals duals = duals_find(&matrix, 1000);

    cr_assert_float_eq(duals.bound, 18, 0.4);
    free(duals.of);
    time_matrix_free(&matrix);
}

static double no_time_left(void *calls)
{
    ++*(int *)calls;
    return 1;
}

Test(search, a_search_stops_when_its_time_is_up)
{
    struct time_matrix matrix = random_matrix(&(uint64_t){7}, 50, 4, 1000);

    for (size_t i = 0; i < ARRAY_LEN(searches); i++) {
        int calls = 0;

        cr_assert_lt(makespan_of(searches[i], &matrix,
                                 (struct search_terms){1, brief.work, false, no_time_left, &calls}),
                     INFINITY);
        cr_assert(calls > 0 && calls < 5, "%s: %d", searches[i], calls);
    }
    time_matrix_free(&matrix);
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

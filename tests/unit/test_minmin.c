/* Min-min with a list for each task, as a pass uses it. test_search.c has one for each machine. */
#include <criterion/criterion.h>
#include <math.h>

#include "broker/core/search/minmin.h"
#include "tests/unit/random.h"

TestSuite(minmin, .timeout = 60);

enum {
    MOST_TASKS = 40,
    MOST_MACHINES = 8
};

struct matrix {
    uint32_t tasks, machines;
    int64_t run[MOST_TASKS][MOST_MACHINES]; /* 0 where the machine cannot run the task */
    int64_t ready[MOST_MACHINES];
    size_t order[MOST_TASKS], machine_of[MOST_TASKS], assigned;
    bool is_assigned[MOST_TASKS];
};

static bool best_pair(void *context, uint32_t task, struct minmin_pair *out)
{
    const struct matrix *matrix = context;

    *out = (struct minmin_pair){INFINITY, task};
    if (matrix->is_assigned[task])
        return true;
    for (uint32_t machine = 0; machine < matrix->machines; machine++) {
        double completion = (double)(matrix->ready[machine] + matrix->run[task][machine]);

        if (matrix->run[task][machine] && completion < out->completion)
            *out = (struct minmin_pair){completion, task, machine};
    }
    return out->completion < INFINITY;
}

static void assign(void *context, struct minmin_pair pair)
{
    struct matrix *matrix = context;

    matrix->ready[pair.machine] += matrix->run[pair.task][pair.machine];
    matrix->machine_of[pair.task] = pair.machine;
    matrix->is_assigned[pair.task] = true;
    matrix->order[matrix->assigned++] = pair.task;
}

static bool solve(struct matrix *matrix)
{
    return minmin_solve(
        &(struct minmin_problem){matrix->tasks, matrix->tasks, matrix, best_pair, assign});
}

static void textbook(struct matrix *matrix)
{
    while (matrix->assigned < matrix->tasks) {
        uint32_t best_task = 0, best_machine = 0;
        int64_t least = INT64_MAX;

        for (uint32_t i = 0; i < matrix->tasks; i++) {
            for (uint32_t j = 0; j < matrix->machines; j++) {
                if (!matrix->is_assigned[i] && matrix->run[i][j] &&
                    matrix->ready[j] + matrix->run[i][j] < least) {
                    least = matrix->ready[j] + matrix->run[i][j];
                    best_task = i;
                    best_machine = j;
                }
            }
        }
        assign(matrix, (struct minmin_pair){.task = best_task, .machine = best_machine});
    }
}

static struct matrix random_matrix(uint64_t seed)
{
    /* A narrow range makes many ties. */
    uint32_t range = seed % 2 ? 4 : 100000;
    struct matrix matrix = {0};

    matrix.tasks = 1 + random_below(&seed, MOST_TASKS);
    matrix.machines = 1 + random_below(&seed, MOST_MACHINES);
    for (size_t j = 0; j < matrix.machines; j++)
        matrix.ready[j] = random_below(&seed, range);
    for (size_t i = 0; i < matrix.tasks; i++) {
        for (size_t j = 0; j < matrix.machines; j++)
            matrix.run[i][j] = random_below(&seed, range);
        matrix.run[i][random_below(&seed, matrix.machines)]++;
    }
    return matrix;
}

Test(minmin, agrees_with_the_textbook_on_random_matrices)
{
    for (uint64_t seed = 0; seed < 2000; seed++) {
        struct matrix own = random_matrix(seed), plain = own;

        cr_assert(solve(&own));
        textbook(&plain);
        cr_assert_arr_eq(own.order, plain.order, sizeof(own.order), "seed %d", (int)seed);
        cr_assert_arr_eq(own.machine_of, plain.machine_of, sizeof(own.machine_of), "seed %d",
                         (int)seed);
    }
}

Test(minmin, fails_when_a_task_has_no_machine)
{
    struct matrix matrix = {.tasks = 2, .machines = 2, .run = {{1, 2}, {0, 0}}};

    cr_assert_not(solve(&matrix));
}

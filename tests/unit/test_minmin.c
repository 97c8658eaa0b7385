#include <criterion/criterion.h>

#include "broker/core/schedule/minmin.h"
#include "tests/unit/random.h"

TestSuite(minmin, .timeout = 60);

enum {
    MOST_TASKS = 40,
    MOST_MACHINES = 8
};

struct matrix {
    size_t tasks, machines;
    int64_t run[MOST_TASKS][MOST_MACHINES]; /* 0 where the machine cannot run the task */
    int64_t ready[MOST_MACHINES];
    size_t order[MOST_TASKS], machine_of[MOST_TASKS], assigned;
};

static size_t machine_count(void *context, size_t task)
{
    (void)task;
    return ((struct matrix *)context)->machines;
}

static bool completion(void *context, size_t task, size_t machine, struct completion *out)
{
    const struct matrix *matrix = context;

    *out = (struct completion){matrix->ready[machine] + matrix->run[task][machine]};
    return matrix->run[task][machine] > 0;
}

static void assign(void *context, size_t task, size_t machine)
{
    struct matrix *matrix = context;

    matrix->ready[machine] += matrix->run[task][machine];
    matrix->machine_of[task] = machine;
    matrix->order[matrix->assigned++] = task;
}

static void textbook(struct matrix *matrix)
{
    bool done[MOST_TASKS] = {0};

    while (matrix->assigned < matrix->tasks) {
        size_t best_task = 0, best_machine = 0;
        int64_t least = INT64_MAX;

        for (size_t i = 0; i < matrix->tasks; i++) {
            for (size_t j = 0; j < matrix->machines; j++) {
                if (!done[i] && matrix->run[i][j] && matrix->ready[j] + matrix->run[i][j] < least) {
                    least = matrix->ready[j] + matrix->run[i][j];
                    best_task = i;
                    best_machine = j;
                }
            }
        }
        done[best_task] = true;
        assign(matrix, best_task, best_machine);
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
        matrix.run[i][random_below(&seed, (uint32_t)matrix.machines)]++;
    }
    return matrix;
}

Test(minmin, agrees_with_the_textbook_on_random_matrices)
{
    for (uint64_t seed = 0; seed < 2000; seed++) {
        struct matrix own = random_matrix(seed), plain = own;

        cr_assert(minmin_solve(
            &(struct minmin_problem){own.tasks, &own, machine_count, completion, assign}));
        textbook(&plain);
        cr_assert_arr_eq(own.order, plain.order, sizeof(own.order), "seed %d", (int)seed);
        cr_assert_arr_eq(own.machine_of, plain.machine_of, sizeof(own.machine_of), "seed %d",
                         (int)seed);
    }
}

Test(minmin, fails_when_a_task_has_no_machine)
{
    struct matrix matrix = {.tasks = 2, .machines = 2, .run = {{1, 2}, {0, 0}}};

    cr_assert_not(
        minmin_solve(&(struct minmin_problem){2, &matrix, machine_count, completion, assign}));
}

#include "broker/core/search/matrix.h"

#include <string.h>

/* The relative rounding error that may remain in a load after its last task has moved away. */
#define ROUNDING 1e-12

struct time_matrix time_matrix_new(uint32_t tasks, uint32_t machines)
{
    return (struct time_matrix){tasks, machines, xcalloc((size_t)tasks * machines, sizeof(double)),
                                xcalloc(machines, sizeof(double))};
}

void time_matrix_free(struct time_matrix *matrix)
{
    free(matrix->times);
    free(matrix->ready);
    *matrix = (struct time_matrix){0};
}

struct schedule schedule_new(const struct time_matrix *matrix)
{
    struct schedule schedule = {xcalloc(matrix->tasks, sizeof(uint32_t)),
                                xcalloc(matrix->machines, sizeof(double))};

    memcpy(schedule.loads, matrix->ready, matrix->machines * sizeof(double));
    return schedule;
}

void schedule_free(struct schedule *schedule)
{
    free(schedule->machine_of);
    free(schedule->loads);
    *schedule = (struct schedule){0};
}

void schedule_copy(const struct time_matrix *matrix, struct schedule *to,
                   const struct schedule *from)
{
    memcpy(to->machine_of, from->machine_of, matrix->tasks * sizeof(uint32_t));
    memcpy(to->loads, from->loads, matrix->machines * sizeof(double));
}

double schedule_add_up(const struct time_matrix *matrix, struct schedule *schedule)
{
    memcpy(schedule->loads, matrix->ready, matrix->machines * sizeof(double));
    for (uint32_t task = 0; task < matrix->tasks; task++)
        schedule_place(matrix, schedule, task, schedule->machine_of[task]);
    return schedule_makespan(matrix, schedule);
}

static double end_of(const struct time_matrix *matrix, const struct schedule *schedule,
                     uint32_t machine)
{
    return schedule->loads[machine] > matrix->ready[machine] * (1 + ROUNDING)
               ? schedule->loads[machine]
               : 0;
}

uint32_t schedule_last_machine(const struct time_matrix *matrix, const struct schedule *schedule)
{
    uint32_t last = 0;

    for (uint32_t machine = 1; machine < matrix->machines; machine++)
        if (end_of(matrix, schedule, machine) > end_of(matrix, schedule, last))
            last = machine;
    return last;
}

double schedule_makespan(const struct time_matrix *matrix, const struct schedule *schedule)
{
    return end_of(matrix, schedule, schedule_last_machine(matrix, schedule));
}

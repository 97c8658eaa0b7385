/*
 * The problem that a placement solves: expected times to compute, of each task on each machine. A
 * schedule gives each task a machine, and is judged by when the last machine is done.
 */
#pragma once

#include <math.h>

#include "base/alloc.h"

struct time_matrix {
    uint32_t tasks, machines;
    double *times; /* task by task; INFINITY where it cannot run. Each task can run somewhere. */
    double *ready; /* when each machine can begin */
};

/* The times and ready times start at 0. */
struct time_matrix time_matrix_new(uint32_t tasks, uint32_t machines);
void time_matrix_free(struct time_matrix *matrix);

static inline double *time_matrix_row(const struct time_matrix *matrix, size_t task)
{
    return matrix->times + task * matrix->machines;
}

struct schedule {
    uint32_t *machine_of; /* each task */
    double *loads;        /* when each machine is done */
};

/* No task is placed yet. */
struct schedule schedule_new(const struct time_matrix *matrix);
void schedule_free(struct schedule *schedule);
void schedule_copy(const struct time_matrix *matrix, struct schedule *to,
                   const struct schedule *from);
/* Works the loads out afresh, and returns the makespan. */
double schedule_add_up(const struct time_matrix *matrix, struct schedule *schedule);
/* A machine that is ready late, and gets no task, does not count. */
uint32_t schedule_last_machine(const struct time_matrix *matrix, const struct schedule *schedule);
double schedule_makespan(const struct time_matrix *matrix, const struct schedule *schedule);

static inline void schedule_place(const struct time_matrix *matrix, struct schedule *schedule,
                                  uint32_t task, uint32_t machine)
{
    schedule->machine_of[task] = machine;
    schedule->loads[machine] += time_matrix_row(matrix, task)[machine];
}

static inline void schedule_move(const struct time_matrix *matrix, struct schedule *schedule,
                                 uint32_t task, uint32_t machine)
{
    uint32_t from = schedule->machine_of[task];

    schedule->loads[from] -= time_matrix_row(matrix, task)[from];
    schedule_place(matrix, schedule, task, machine);
}

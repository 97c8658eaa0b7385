/*
 * The problem that a placement solves, and its solution. A time matrix gives the expected time of
 * each task on each machine (the literature calls it an ETC matrix). A schedule gives each task a
 * machine. Its makespan is the time at which the last task ends, and shorter is better.
 */
#pragma once

#include <math.h>

#include "base/alloc.h"

struct time_matrix {
    uint32_t tasks, machines;
    /* A row for each task, with INFINITY where it cannot run. Every task can run somewhere. */
    double *times;
    double *ready; /* when each machine can begin */
};

/* Returns a matrix in which all times and ready times are 0. */
struct time_matrix time_matrix_new(uint32_t tasks, uint32_t machines);
void time_matrix_free(struct time_matrix *matrix);

static inline double *time_matrix_row(const struct time_matrix *matrix, size_t task)
{
    return matrix->times + task * matrix->machines;
}

struct schedule {
    uint32_t *machine_of; /* for each task */
    double *loads;        /* when each machine finishes its tasks */
};

/* Returns a schedule in which no task is placed yet. */
struct schedule schedule_new(const struct time_matrix *matrix);
void schedule_free(struct schedule *schedule);
void schedule_copy(const struct time_matrix *matrix, struct schedule *to,
                   const struct schedule *from);
/* Recomputes `loads` from `machine_of`, and returns the makespan. */
double schedule_add_up(const struct time_matrix *matrix, struct schedule *schedule);
/* Returns the machine that finishes last. Machines without tasks are ignored, however late. */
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

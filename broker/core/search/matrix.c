#include "broker/core/search/matrix.h"

#include <string.h>

/* What is left of a load after its last task has moved away. */
#define ROUNDING 1e-12

struct etc etc_new(uint32_t tasks, uint32_t machines)
{
    return (struct etc){tasks, machines, xcalloc((size_t)tasks * machines, sizeof(double)),
                        xcalloc(machines, sizeof(double))};
}

void etc_free(struct etc *etc)
{
    free(etc->times);
    free(etc->ready);
    *etc = (struct etc){0};
}

struct schedule schedule_new(const struct etc *etc)
{
    struct schedule schedule = {xcalloc(etc->tasks, sizeof(uint32_t)),
                                xcalloc(etc->machines, sizeof(double))};

    memcpy(schedule.loads, etc->ready, etc->machines * sizeof(double));
    return schedule;
}

void schedule_free(struct schedule *schedule)
{
    free(schedule->machine_of);
    free(schedule->loads);
    *schedule = (struct schedule){0};
}

void schedule_copy(const struct etc *etc, struct schedule *to, const struct schedule *from)
{
    memcpy(to->machine_of, from->machine_of, etc->tasks * sizeof(uint32_t));
    memcpy(to->loads, from->loads, etc->machines * sizeof(double));
}

double schedule_add_up(const struct etc *etc, struct schedule *schedule)
{
    memcpy(schedule->loads, etc->ready, etc->machines * sizeof(double));
    for (uint32_t task = 0; task < etc->tasks; task++)
        schedule_place(etc, schedule, task, schedule->machine_of[task]);
    return schedule_makespan(etc, schedule);
}

static double end_of(const struct etc *etc, const struct schedule *schedule, uint32_t machine)
{
    return schedule->loads[machine] > etc->ready[machine] * (1 + ROUNDING)
               ? schedule->loads[machine]
               : 0;
}

uint32_t schedule_last_machine(const struct etc *etc, const struct schedule *schedule)
{
    uint32_t last = 0;

    for (uint32_t machine = 1; machine < etc->machines; machine++)
        if (end_of(etc, schedule, machine) > end_of(etc, schedule, last))
            last = machine;
    return last;
}

double schedule_makespan(const struct etc *etc, const struct schedule *schedule)
{
    return end_of(etc, schedule, schedule_last_machine(etc, schedule));
}

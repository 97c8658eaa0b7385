/* Schedules that are built in one go, and the descent that mends them. None uses chance. */
#pragma once

#include "broker/core/search/matrix.h"

/* Each fills a new schedule. Ties go to the lowest task, and then to the lowest machine. */
typedef void heuristic(const struct time_matrix *matrix, struct schedule *schedule);

heuristic heuristic_min_min;
/* First the tasks that only some machines can serve. */
heuristic heuristic_qos_min_min;
/* The same in grades: those with the fewest machines first. */
heuristic heuristic_graded_min_min;

/*
 * Moves or swaps tasks off the machine that is done last, while that helps. Returns the work that
 * it did, which is little more than `most_work`: see SEARCH_WORK_PER_MS.
 */
uint64_t schedule_descend(const struct time_matrix *matrix, struct schedule *schedule,
                          uint64_t most_work);

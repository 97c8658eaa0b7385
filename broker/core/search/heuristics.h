/* Deterministic heuristics that build a schedule, and a local search that improves one. */
#pragma once

#include "broker/core/search/matrix.h"

/* A heuristic fills a new schedule. Ties go to the lowest task, and then to the lowest machine. */
typedef void heuristic(const struct time_matrix *matrix, struct schedule *schedule);

heuristic heuristic_min_min;
/* Min-min for the tasks that only some machines can run, and then for the others. */
heuristic heuristic_qos_min_min;
/*
 * Min-min for the tasks that can run on the fewest machines, then for the next fewest, and so on.
 */
heuristic heuristic_graded_min_min;

/*
 * Moves or swaps tasks off the machine that finishes last, for as long as that helps. Returns the
 * work done (see SEARCH_WORK_PER_MS), which can exceed `most_work` slightly.
 */
uint64_t schedule_descend(const struct time_matrix *matrix, struct schedule *schedule,
                          uint64_t most_work);

/*
 * The local search that mends offspring: annealing by moves and swaps, each judged in O(1). It
 * lowers the sum of price times load, with a penalty on loads above a target just under the best.
 */
#pragma once

#include "broker/core/search/duals.h"

struct pairing {
    uint32_t task, machine;
};

struct annealer {
    const struct time_matrix *matrix;
    struct duals duals;
    struct pairing *pairings; /* those that lose least against their task's cheapest */
    uint32_t pairing_count;
    double mean_cost;                 /* of a task, where it is cheapest */
    double *penalties;                /* for each machine; they rise while it is over the target */
    uint32_t *lists, *sizes, *places; /* each machine's tasks, and each task's place among them */
    struct schedule best;
};

struct annealing_options {
    uint64_t steps;
    double progress;      /* of the whole search, from 0 to 1; it cools with that */
    double best_makespan; /* so far */
};

/* `most_work` is for the prices. */
void annealer_start(struct annealer *annealer, const struct time_matrix *matrix,
                    uint64_t most_work);
void annealer_free(struct annealer *annealer);
/* Leaves the schedule as the best that it came to. */
void anneal(struct annealer *annealer, struct schedule *schedule, struct annealing_options terms,
            uint64_t *rng);

/*
 * Simulated annealing by moves and swaps, with which the genetic searches improve each offspring.
 * It minimizes the sum over machines of dual value times load, plus a penalty on loads above a
 * target just under the best makespan so far. A step is evaluated in constant time.
 */
#pragma once

#include "broker/core/search/duals.h"

struct pairing {
    uint32_t task, machine;
};

struct annealer {
    const struct time_matrix *matrix;
    struct duals duals;
    struct pairing *pairings; /* those that cost the least more than their task's cheapest */
    uint32_t pairing_count;
    double mean_cost;  /* of a task on its cheapest machine */
    double *penalties; /* for each machine; rises while its load is over the target */
    uint32_t *lists, *sizes, *places; /* each machine's tasks, and each task's place among them */
    struct schedule best;
};

struct annealing_options {
    uint64_t steps;
    double progress;      /* of the whole search, from 0 to 1; sets the temperature */
    double best_makespan; /* that the search has found so far */
};

/* `most_work` is the budget for finding the duals. */
void annealer_start(struct annealer *annealer, const struct time_matrix *matrix,
                    uint64_t most_work);
void annealer_free(struct annealer *annealer);
/* Anneals the schedule, and leaves it as the best one that any step produced. */
void anneal(struct annealer *annealer, struct schedule *schedule, struct annealing_options options,
            uint64_t *rng);

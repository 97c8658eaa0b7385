/*
 * The local search that mends offspring: annealing by moves and swaps, each judged in O(1). It
 * lowers the sum of price times load, with a penalty on loads above a target just under the best.
 */
#pragma once

#include "broker/core/search/duals.h"

struct pairing {
    uint32_t task, machine;
};

struct polisher {
    const struct etc *etc;
    struct prices prices;
    struct pairing *pairings; /* those that lose least against their task's cheapest */
    uint32_t pairing_count;
    double mean_cost;                 /* of a task, where it is cheapest */
    double *penalties;                /* for each machine; they rise while it is over the target */
    uint32_t *lists, *sizes, *places; /* each machine's tasks, and each task's place among them */
    struct schedule best;
};

struct polishing {
    uint64_t steps;
    double progress;      /* of the whole search, from 0 to 1; it cools with that */
    double best_makespan; /* so far */
};

/* `most_work` is for the prices. */
void polisher_start(struct polisher *polisher, const struct etc *etc, uint64_t most_work);
void polisher_free(struct polisher *polisher);
/* Leaves the schedule as the best that it came to. */
void polish(struct polisher *polisher, struct schedule *schedule, struct polishing terms,
            uint64_t *dice);

/*
 * Approximates the dual of the linear program in which tasks may be split among machines. The dual
 * values act as a price for each machine's time. In a good schedule nearly every task is where its
 * cost, which is that price times its run time, is least.
 */
#pragma once

#include "broker/core/search/matrix.h"

struct duals {
    double *of;    /* a value for each machine, adding up to 1; the caller frees it */
    double bound;  /* no schedule has a shorter makespan */
    uint64_t work; /* spent on finding them */
};

struct duals duals_find(const struct time_matrix *matrix, uint32_t rounds);

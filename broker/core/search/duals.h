/*
 * A price for each machine's time: nearly the dual of the linear program in which tasks can be
 * split. Under them a good schedule has nearly every task where its price times time is least.
 */
#pragma once

#include "broker/core/search/matrix.h"

struct duals {
    double *of;   /* each machine; they add up to 1. Free it. */
    double bound; /* no schedule has a shorter makespan */
    uint64_t work;
};

struct duals duals_find(const struct time_matrix *matrix, uint32_t rounds);

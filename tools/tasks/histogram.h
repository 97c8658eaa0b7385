/* Counts spans in bins that are under 1% wide, so that its memory is fixed. */
#pragma once

#include <stdint.h>

enum {
    LATENCY_STEP_BITS = 7
};

struct histogram {
    uint64_t count, bins[(64 - LATENCY_STEP_BITS) << LATENCY_STEP_BITS];
};

void histogram_add(struct histogram *histogram, int64_t span_ns);
/* The span that this share of them does not pass; 0 if there are none. */
double histogram_quantile_ns(const struct histogram *histogram, double share);

/* A histogram of latencies. Its bins are under 1% wide, and its size is fixed. */
#pragma once

#include <stdint.h>

enum {
    LATENCY_STEP_BITS = 7
};

struct histogram {
    uint64_t count, bins[(64 - LATENCY_STEP_BITS) << LATENCY_STEP_BITS];
};

void histogram_add(struct histogram *histogram, int64_t span_ns);
/* Returns the latency that this share of the samples does not exceed, or 0 if there are none. */
double histogram_quantile_ns(const struct histogram *histogram, double share);

/* Counts spans in bins that are under 1% wide, so that its memory is fixed. */
#pragma once

#include <stdint.h>

enum {
    LATENCY_STEP_BITS = 7
};

struct latencies {
    uint64_t count, bins[(64 - LATENCY_STEP_BITS) << LATENCY_STEP_BITS];
};

void latencies_add(struct latencies *latencies, int64_t span_ns);
/* The span that this share of them does not pass; 0 if there are none. */
double latencies_quantile_ns(const struct latencies *latencies, double share);

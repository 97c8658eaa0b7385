#include "tools/tasks/histogram.h"

#include "base/alloc.h"

void latencies_add(struct latencies *latencies, int64_t span_ns)
{
    uint64_t span = (uint64_t)MAX(span_ns, 1);
    int shift = MAX(63 - __builtin_clzll(span) - LATENCY_STEP_BITS, 0);

    latencies->bins[((uint64_t)shift << LATENCY_STEP_BITS) + (span >> shift)]++;
    latencies->count++;
}

double latencies_quantile_ns(const struct latencies *latencies, double share)
{
    uint64_t seen = 0;

    for (uint64_t bin = 0; latencies->count && bin < ARRAY_LEN(latencies->bins); bin++) {
        uint64_t shift = MAX(bin >> LATENCY_STEP_BITS, 1) - 1;

        seen += latencies->bins[bin];
        if ((double)seen >= share * (double)latencies->count)
            return (double)((bin - (shift << LATENCY_STEP_BITS)) << shift) +
                   (double)((UINT64_C(1) << shift) - 1) / 2;
    }
    return 0;
}

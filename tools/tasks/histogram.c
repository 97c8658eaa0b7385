#include "tools/tasks/histogram.h"

#include "base/alloc.h"

void histogram_add(struct histogram *histogram, int64_t span_ns)
{
    uint64_t span = (uint64_t)MAX(span_ns, 1);
    int shift = MAX(63 - __builtin_clzll(span) - LATENCY_STEP_BITS, 0);

    histogram->bins[((uint64_t)shift << LATENCY_STEP_BITS) + (span >> shift)]++;
    histogram->count++;
}

double histogram_quantile_ns(const struct histogram *histogram, double share)
{
    uint64_t seen = 0;

    for (uint64_t bin = 0; histogram->count && bin < ARRAY_LEN(histogram->bins); bin++) {
        uint64_t shift = MAX(bin >> LATENCY_STEP_BITS, 1) - 1;

        seen += histogram->bins[bin];
        if ((double)seen >= share * (double)histogram->count)
            return (double)((bin - (shift << LATENCY_STEP_BITS)) << shift) +
                   (double)((UINT64_C(1) << shift) - 1) / 2;
    }
    return 0;
}

#include "broker/core/search/duals.h"

#include <string.h>

#define FIRST_STEP 0.5
#define LAST_STEP 0.001
#define LEAST_PRICE 1e-9

/* Puts each task where it costs least, and returns what all of that costs. */
static double buy(const struct etc *etc, const double *prices, double *loads)
{
    double total = 0;

    memset(loads, 0, etc->machines * sizeof(*loads));
    for (uint32_t task = 0; task < etc->tasks; task++) {
        const double *row = etc_row(etc, task);
        double least = INFINITY;
        uint32_t cheapest = 0;

        for (uint32_t machine = 0; machine < etc->machines; machine++) {
            double cost = prices[machine] * row[machine];

            cheapest = cost < least ? machine : cheapest;
            least = MIN(cost, least);
        }
        loads[cheapest] += row[cheapest];
        total += least;
    }
    return total;
}

/* The time by which the machines have sold so much; one that is ready later sells nothing. */
static double time_to_sell(const struct etc *etc, const double *prices, double total)
{
    for (double time = INFINITY;;) {
        double cost = total, rate = 0;

        for (uint32_t machine = 0; machine < etc->machines; machine++) {
            cost += etc->ready[machine] <= time ? prices[machine] * etc->ready[machine] : 0;
            rate += etc->ready[machine] <= time ? prices[machine] : 0;
        }
        if (!(cost / rate < time))
            return time;
        time = cost / rate;
    }
}

struct prices prices_find(const struct etc *etc, uint32_t rounds)
{
    struct prices best = {xcalloc(etc->machines, sizeof(double)), -1,
                          (uint64_t)rounds * etc->machines * (etc->tasks + 20)};
    double *prices = xcalloc(2 * (size_t)etc->machines, sizeof(double)),
           *loads = prices + etc->machines;

    for (uint32_t machine = 0; machine < etc->machines; machine++)
        prices[machine] = 1.0 / etc->machines;
    for (uint32_t round = 0; round < rounds; round++) {
        double bound = time_to_sell(etc, prices, buy(etc, prices, loads)), sum = 0;
        double step = FIRST_STEP * pow(LAST_STEP / FIRST_STEP, (double)round / rounds);

        if (bound > best.bound) {
            best.bound = bound;
            memcpy(best.of, prices, etc->machines * sizeof(double));
        }
        for (uint32_t machine = 0; machine < etc->machines && bound > 0; machine++) {
            double excess = (etc->ready[machine] + loads[machine]) / bound - 1;

            prices[machine] = MAX(prices[machine] * (1 + step * excess), LEAST_PRICE);
        }
        for (uint32_t machine = 0; machine < etc->machines; machine++)
            sum += prices[machine];
        for (uint32_t machine = 0; machine < etc->machines; machine++)
            prices[machine] /= sum;
    }
    free(prices);
    return best;
}

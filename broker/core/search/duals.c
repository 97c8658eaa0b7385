#include "broker/core/search/duals.h"

#include <string.h>

#define FIRST_STEP 0.5
#define LAST_STEP 0.001
#define LEAST_DUAL 1e-9

/* Computes the loads with each task where it costs least, and returns the total cost. */
static double cheapest_loads(const struct time_matrix *matrix, const double *duals, double *loads)
{
    double total = 0;

    memset(loads, 0, matrix->machines * sizeof(*loads));
    for (uint32_t task = 0; task < matrix->tasks; task++) {
        const double *row = time_matrix_row(matrix, task);
        double least = INFINITY;
        uint32_t cheapest = 0;

        for (uint32_t machine = 0; machine < matrix->machines; machine++) {
            double cost = duals[machine] * row[machine];

            cheapest = cost < least ? machine : cheapest;
            least = MIN(cost, least);
        }
        loads[cheapest] += row[cheapest];
        total += least;
    }
    return total;
}

/*
 * Returns the time by which the machines' priced time adds up to `total`, which bounds the makespan
 * from below. A machine that is not ready by then contributes nothing.
 */
static double time_to_cover(const struct time_matrix *matrix, const double *duals, double total)
{
    for (double time = INFINITY;;) {
        double cost = total, rate = 0;

        for (uint32_t machine = 0; machine < matrix->machines; machine++) {
            cost += matrix->ready[machine] <= time ? duals[machine] * matrix->ready[machine] : 0;
            rate += matrix->ready[machine] <= time ? duals[machine] : 0;
        }
        if (!(cost / rate < time))
            return time;
        time = cost / rate;
    }
}

struct duals duals_find(const struct time_matrix *matrix, uint32_t rounds)
{
    struct duals best = {xcalloc(matrix->machines, sizeof(double)), -1,
                         (uint64_t)rounds * matrix->machines * (matrix->tasks + 20)};
    double *duals = xcalloc(2 * (size_t)matrix->machines, sizeof(double)),
           *loads = duals + matrix->machines;

    for (uint32_t machine = 0; machine < matrix->machines; machine++)
        duals[machine] = 1.0 / matrix->machines;
    for (uint32_t round = 0; round < rounds; round++) {
        double bound = time_to_cover(matrix, duals, cheapest_loads(matrix, duals, loads)), sum = 0;
        double step = FIRST_STEP * pow(LAST_STEP / FIRST_STEP, (double)round / rounds);

        if (bound > best.bound) {
            best.bound = bound;
            memcpy(best.of, duals, matrix->machines * sizeof(double));
        }
        for (uint32_t machine = 0; machine < matrix->machines && bound > 0; machine++) {
            double excess = (matrix->ready[machine] + loads[machine]) / bound - 1;

            duals[machine] = MAX(duals[machine] * (1 + step * excess), LEAST_DUAL);
        }
        for (uint32_t machine = 0; machine < matrix->machines; machine++)
            sum += duals[machine];
        for (uint32_t machine = 0; machine < matrix->machines; machine++)
            duals[machine] /= sum;
    }
    free(duals);
    return best;
}

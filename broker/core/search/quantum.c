/*
 * Han and Kim's quantum-inspired search. A gene has an amplitude for each machine, in place of a
 * qubit's two. Each round observes an individual, which gives a schedule, and rotates the genes in
 * which that differs from the best schedule towards the best. A gene's "spread" is the probability
 * of observing any machine but its likeliest.
 */
#include "broker/core/search/evolution.h"

enum {
    INDIVIDUALS = 2,
    OBSERVATIONS_IN_ALL = 300,
    WORK_PER_OBSERVED_GENE = 5,
    WORK_PER_TURNED_AMPLITUDE = 3
};
#define ROTATION (0.01 * M_PI)
/* How many genes are expected to differ from the best schedule's: at first, and at the least. */
#define FIRST_DIFFERING_GENES 16.0
#define LEAST_DIFFERING_GENES 2.0
#define MOST_SPREAD 0.5

void rotate_towards(float *amplitudes, uint32_t count, uint32_t machine, double least_spread)
{
    double own = amplitudes[machine], rest = 0;

    for (uint32_t i = 0; i < count; i++)
        rest += i == machine ? 0 : (double)amplitudes[i] * amplitudes[i];
    if (rest <= least_spread)
        return;
    rest = sqrt(rest);

    double turned_rest = MAX(rest * cos(ROTATION) - own * sin(ROTATION), sqrt(least_spread));

    for (uint32_t i = 0; i < count; i++)
        amplitudes[i] *= (float)(turned_rest / rest);
    amplitudes[machine] = (float)sqrt(1 - turned_rest * turned_rest);
}

/* Divides the spread among the other machines, giving more to those where the task is short. */
static void prepare_gene(const double *times, uint32_t count, uint32_t seeded, double spread,
                         float *amplitudes)
{
    double sum = 0;

    for (uint32_t i = 0; i < count; i++) {
        amplitudes[i] = i == seeded ? 0
                        : times[i] == times[seeded]
                            ? 1
                            : (float)(times[seeded] / (times[i] + times[seeded]));
        sum += (double)amplitudes[i] * amplitudes[i];
    }
    for (uint32_t i = 0; sum > 0 && i < count; i++)
        amplitudes[i] *= (float)sqrt(spread / sum);
    amplitudes[seeded] = sum > 0 ? (float)sqrt(1 - spread) : 1;
}

/* Draws a machine. The likeliest is tested first, so that the loop is usually skipped. */
static uint32_t observe(const float *amplitudes, uint32_t count, uint32_t likely, uint64_t *rng)
{
    double left = random_fraction(rng) - (double)amplitudes[likely] * amplitudes[likely];

    for (uint32_t i = 0; left >= 0 && i < count; i++)
        if (i != likely && (left -= (double)amplitudes[i] * amplitudes[i]) < 0)
            return i;
    return likely;
}

static void observe_and_rotate(struct evolution *evolution, float *amplitudes,
                               struct schedule *genes, uint32_t *observed)
{
    const struct time_matrix *matrix = evolution->matrix;
    const uint32_t *best = evolution->best->machine_of;
    double least_spread = MIN(LEAST_DIFFERING_GENES / matrix->tasks, MOST_SPREAD / 2);

    for (size_t task = 0; task < matrix->tasks; task++)
        genes->machine_of[task] = observed[task] = observe(
            amplitudes + task * matrix->machines, matrix->machines, best[task], &evolution->rng);
    evolution->work += (uint64_t)matrix->tasks * WORK_PER_OBSERVED_GENE;
    evolution_evaluate(evolution, genes, OBSERVATIONS_IN_ALL);
    for (size_t task = 0; task < matrix->tasks; task++) {
        if (observed[task] == best[task])
            continue;
        rotate_towards(amplitudes + task * matrix->machines, matrix->machines, best[task],
                       least_spread);
        evolution->work += (uint64_t)matrix->machines * WORK_PER_TURNED_AMPLITUDE;
    }
}

void evolve_amplitudes(struct evolution *evolution)
{
    const struct time_matrix *matrix = evolution->matrix;
    size_t cells = (size_t)matrix->tasks * matrix->machines;
    float *amplitudes = xcalloc(INDIVIDUALS * cells, sizeof(float));
    uint32_t *observed = xcalloc(matrix->tasks, sizeof(uint32_t));
    struct schedule genes = schedule_new(matrix);

    schedule_copy(matrix, &genes, evolution->best);
    evolution_evaluate(evolution, &genes, OBSERVATIONS_IN_ALL / 10);
    for (size_t gene = 0; gene < INDIVIDUALS * (size_t)matrix->tasks; gene++)
        prepare_gene(time_matrix_row(matrix, gene % matrix->tasks), matrix->machines,
                     evolution->best->machine_of[gene % matrix->tasks],
                     MIN(FIRST_DIFFERING_GENES / matrix->tasks, MOST_SPREAD),
                     amplitudes + gene * matrix->machines);
    for (size_t turn = 0; evolution_progress(evolution) < 1; turn++)
        observe_and_rotate(evolution, amplitudes + turn % INDIVIDUALS * cells, &genes, observed);
    schedule_free(&genes);
    free(observed);
    free(amplitudes);
}

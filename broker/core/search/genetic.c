/*
 * A generational genetic search with proportional selection, two-point crossover and an elite of
 * one. A chromosome has a machine for each task, and its fitness is the inverse of its makespan.
 */
#include <string.h>

#include "broker/core/search/evolution.h"

enum {
    POPULATION = 12,
    OFFSPRING_IN_ALL = 300,
    MOST_MUTATED_GENES = 4,
    MOST_DRAWS = 16
};
/* Srinivas and Patnaik call these k1 = k3 and k2 = k4. */
#define MOST_CROSSOVER 1.0
#define MOST_MUTATION 0.5
/* Without a floor, the best member would never change and would take over the population. */
#define LEAST_RATE 0.005
#define FIXED_CROSSOVER 0.6
#define FIXED_MUTATION 0.4
#define BEST_TO_MEAN 2.0

struct generation {
    struct schedule members[POPULATION];
    double fitness[POPULATION];
};

struct breeding {
    struct evolution *evolution;
    bool is_adaptive; /* if not, the rates are fixed and the fitness is scaled */
    const struct generation *parents;
    double chances[POPULATION], mean, best;
};

double adaptive_rate(double most, double fitness, double mean, double best)
{
    if (fitness < mean || best <= mean)
        return most;
    return MAX(most * (best - fitness) / (best - mean), LEAST_RATE);
}

void scale_linearly(double *fitness, size_t count)
{
    double mean = 0, best = 0, worst = INFINITY;

    for (size_t i = 0; i < count; i++) {
        mean += fitness[i] / (double)count;
        best = MAX(best, fitness[i]);
        worst = MIN(worst, fitness[i]);
    }
    if (best <= mean || worst >= mean)
        return;

    double slope = MIN((BEST_TO_MEAN - 1) * mean / (best - mean), mean / (mean - worst));

    for (size_t i = 0; i < count; i++)
        fitness[i] = MAX(mean + slope * (fitness[i] - mean), 0);
}

static size_t spin_roulette(const struct breeding *breeding)
{
    double left = random_fraction(&breeding->evolution->rng) * breeding->mean * POPULATION;
    size_t chosen = 0;

    while (chosen < POPULATION - 1 && (left -= breeding->chances[chosen]) >= 0)
        chosen++;
    return chosen;
}

static void cross(struct evolution *evolution, struct schedule *child, const struct schedule *other)
{
    uint32_t a = random_index(&evolution->rng, evolution->matrix->tasks + 1),
             b = random_index(&evolution->rng, evolution->matrix->tasks + 1);

    memcpy(child->machine_of + MIN(a, b), other->machine_of + MIN(a, b),
           (MAX(a, b) - MIN(a, b)) * sizeof(uint32_t));
}

static void mutate(struct evolution *evolution, struct schedule *genes)
{
    const struct time_matrix *matrix = evolution->matrix;
    uint32_t left = 1 + random_index(&evolution->rng, MOST_MUTATED_GENES);

    for (int draws = 0; left && draws < MOST_DRAWS; draws++) {
        uint32_t task = random_index(&evolution->rng, matrix->tasks),
                 machine = random_index(&evolution->rng, matrix->machines);

        if (time_matrix_row(matrix, task)[machine] < INFINITY) {
            genes->machine_of[task] = machine;
            left--;
        }
    }
}

static bool happens(const struct breeding *breeding, double most, double fixed, double fitness)
{
    return random_fraction(&breeding->evolution->rng) <
           (breeding->is_adaptive ? adaptive_rate(most, fitness, breeding->mean, breeding->best)
                                  : fixed);
}

static double fitness_of(struct evolution *evolution, struct schedule *genes)
{
    return 1 / evolution_evaluate(evolution, genes, OFFSPRING_IN_ALL);
}

static void breed(struct breeding *breeding, struct generation *children)
{
    struct evolution *evolution = breeding->evolution;
    const struct generation *parents = breeding->parents;

    breeding->mean = breeding->best = 0;
    for (size_t i = 0; i < POPULATION; i++) {
        breeding->mean += (breeding->chances[i] = parents->fitness[i]) / POPULATION;
        breeding->best = MAX(breeding->best, parents->fitness[i]);
    }
    if (!breeding->is_adaptive)
        scale_linearly(breeding->chances, POPULATION);
    for (size_t i = 1; i < POPULATION && evolution_progress(evolution) < 1; i++) {
        size_t first = spin_roulette(breeding), second = spin_roulette(breeding);
        struct schedule *child = &children->members[i];

        schedule_copy(evolution->matrix, child, &parents->members[first]);
        if (happens(breeding, MOST_CROSSOVER, FIXED_CROSSOVER,
                    MAX(parents->fitness[first], parents->fitness[second])))
            cross(evolution, child, &parents->members[second]);
        if (happens(breeding, MOST_MUTATION, FIXED_MUTATION, parents->fitness[first]))
            mutate(evolution, child);
        children->fitness[i] = fitness_of(evolution, child);
    }
    schedule_copy(evolution->matrix, &children->members[0], evolution->best);
    children->fitness[0] = 1 / evolution->best_makespan;
}

static void evolve(struct evolution *evolution, bool is_adaptive)
{
    struct generation generations[2] = {0};

    for (size_t i = 0; i < POPULATION; i++) {
        generations[0].members[i] = schedule_new(evolution->matrix);
        generations[1].members[i] = schedule_new(evolution->matrix);
    }
    for (size_t i = 0; i < POPULATION && evolution_progress(evolution) < 1; i++) {
        schedule_copy(evolution->matrix, &generations[0].members[i], evolution->best);
        if (i)
            mutate(evolution, &generations[0].members[i]);
        generations[0].fitness[i] = fitness_of(evolution, &generations[0].members[i]);
    }
    for (int now = 0; evolution_progress(evolution) < 1; now = !now)
        breed(&(struct breeding){evolution, is_adaptive, &generations[now]}, &generations[!now]);
    for (size_t i = 0; i < POPULATION; i++) {
        schedule_free(&generations[0].members[i]);
        schedule_free(&generations[1].members[i]);
    }
}

void evolve_adaptively(struct evolution *evolution)
{
    evolve(evolution, true);
}

void evolve_with_linear_scaling(struct evolution *evolution)
{
    evolve(evolution, false);
}

/* What the genetic searches share: the work budget, the annealing, and the best schedule so far. */
#pragma once

#include "broker/core/search/annealing.h"
#include "broker/core/search/random.h"
#include "broker/core/search/search.h"

struct evolution {
    const struct time_matrix *matrix;
    const struct search_terms *terms;
    struct annealer annealer;
    struct schedule *best; /* starts as the heuristic's schedule */
    double best_makespan;
    uint64_t rng, work;
};

void evolution_start(struct evolution *evolution, const struct time_matrix *matrix,
                     const struct search_terms *terms, struct schedule *seed);
void evolution_finish(struct evolution *evolution);
/* Returns the fraction of the budget that is used. The search must stop when it reaches 1. */
double evolution_progress(const struct evolution *evolution);
/*
 * Recomputes the loads of `genes`, anneals them, keeps a copy if they are the best so far, and
 * returns their makespan. The annealing gets an equal part of the budget for each of `offspring`.
 */
double evolution_evaluate(struct evolution *evolution, struct schedule *genes, uint32_t offspring);

void evolve_adaptively(struct evolution *evolution);
void evolve_with_linear_scaling(struct evolution *evolution);
void evolve_amplitudes(struct evolution *evolution);
/* Anneals one schedule without any population, as a baseline for the three searches. */
void evolve_by_annealing(struct evolution *evolution);

/*
 * Srinivas and Patnaik's adaptive rate of crossover or mutation. It falls from `most` at the mean
 * fitness to a small floor at the best.
 */
double adaptive_rate(double most, double fitness, double mean, double best);
/*
 * Goldberg's linear scaling. It keeps the mean and raises the best fitness to twice the mean, or to
 * less if the worst would otherwise be negative.
 */
void scale_linearly(double *fitness, size_t count);
/* Turns a gene's amplitudes, whose squares add up to 1, towards one machine. */
void rotate_towards(float *amplitudes, uint32_t count, uint32_t machine, double least_spread);

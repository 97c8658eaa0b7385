/* What the genetic searches share: the budget, the polish, and the best schedule so far. */
#pragma once

#include "broker/core/search/annealing.h"
#include "broker/core/search/random.h"
#include "broker/core/search/search.h"

struct evolution {
    const struct time_matrix *matrix;
    const struct search_terms *terms;
    struct annealer annealer;
    struct schedule *best; /* at first the seed */
    double best_makespan;
    uint64_t rng, work;
};

void evolution_start(struct evolution *evolution, const struct time_matrix *matrix,
                     const struct search_terms *terms, struct schedule *seed);
void evolution_finish(struct evolution *evolution);
/* From 0; the search ends at 1. */
double evolution_progress(const struct evolution *evolution);
/*
 * Takes genes whose loads are stale: polishes them, with a share of all the work that allows so
 * many `offspring`, keeps them if they are the best, and returns their makespan.
 */
double evolution_judge(struct evolution *evolution, struct schedule *genes, uint32_t offspring);

void evolve_adaptively(struct evolution *evolution);
void evolve_with_linear_scaling(struct evolution *evolution);
void evolve_amplitudes(struct evolution *evolution);
/* The polish alone, to measure the others against. */
void evolve_one_line(struct evolution *evolution);

/* Srinivas and Patnaik's rate, which falls from `most` at the mean fitness to a floor at the best.
 */
double adaptive_rate(double most, double fitness, double mean, double best);
/* Goldberg's: keeps the mean, and gives the best twice that, or less if that would go below 0. */
void scale_linearly(double *fitness, size_t count);
/* Turns a gene's amplitudes, whose squares add up to 1, towards one machine. */
void rotate_towards(float *amplitudes, uint32_t count, uint32_t machine, double least_doubt);

#include "broker/core/search/evolution.h"

/* What each operation costs, in the units of SEARCH_WORK_PER_MS. */
enum {
    WORK_PER_STEP = 45,
    WORK_PER_GENE = 1,
    WORK_PER_OFFSPRING = 100,
    WORK_TO_SEED_A_CELL = 40
};
/* The duals and the final descent each get one part in so many of the budget. */
enum {
    PARTS_FOR_DUALS = 8,
    PARTS_FOR_DESCENT = 50,
    ANNEALING_ROUNDS = 200
};
/* A makespan within this fraction of the lower bound is optimal, and ends the search. */
#define OPTIMAL_GAP 1e-9

static void keep_if_best(struct evolution *evolution, const struct schedule *schedule,
                         double makespan)
{
    if (makespan < evolution->best_makespan) {
        evolution->best_makespan = makespan;
        schedule_copy(evolution->matrix, evolution->best, schedule);
    }
}

void evolution_start(struct evolution *evolution, const struct time_matrix *matrix,
                     const struct search_terms *terms, struct schedule *seed)
{
    *evolution = (struct evolution){matrix,
                                    terms,
                                    .best = seed,
                                    .best_makespan = schedule_makespan(matrix, seed),
                                    .rng = terms->seed,
                                    .work = (uint64_t)matrix->tasks * matrix->machines *
                                            WORK_TO_SEED_A_CELL};
    if (terms->skips_anneal)
        return;
    annealer_start(&evolution->annealer, matrix, terms->work / PARTS_FOR_DUALS);
    evolution->work += evolution->annealer.duals.work + terms->work / PARTS_FOR_DESCENT;
}

void evolution_finish(struct evolution *evolution)
{
    if (evolution->terms->skips_anneal)
        return;
    schedule_descend(evolution->matrix, evolution->best,
                     evolution->terms->work / PARTS_FOR_DESCENT);
    annealer_free(&evolution->annealer);
}

/* The clock matters only after half the time, so that a search that keeps up is reproducible. */
double evolution_progress(const struct evolution *evolution)
{
    const struct search_terms *terms = evolution->terms;
    double by_work = (double)evolution->work / (double)MAX(terms->work, 1);
    double by_time = terms->time_used ? 2.1 * (terms->time_used(terms->context) - 0.5) : 0;

    return evolution->best_makespan <= evolution->annealer.duals.bound * (1 + OPTIMAL_GAP)
               ? 1
               : MAX(by_work, by_time);
}

double evolution_evaluate(struct evolution *evolution, struct schedule *genes, uint32_t offspring)
{
    const struct time_matrix *matrix = evolution->matrix;
    double makespan = schedule_add_up(matrix, genes);

    evolution->work += (uint64_t)matrix->tasks * WORK_PER_GENE + WORK_PER_OFFSPRING;
    if (!evolution->terms->skips_anneal) {
        struct annealing_options terms = {evolution->terms->work / WORK_PER_STEP / offspring,
                                          MIN(evolution_progress(evolution), 1),
                                          evolution->best_makespan};

        anneal(&evolution->annealer, genes, terms, &evolution->rng);
        evolution->work += terms.steps * WORK_PER_STEP;
        makespan = schedule_add_up(matrix, genes);
    }
    keep_if_best(evolution, genes, makespan);
    return makespan;
}

void evolve_by_annealing(struct evolution *evolution)
{
    struct schedule current = schedule_new(evolution->matrix);

    schedule_copy(evolution->matrix, &current, evolution->best);
    while (evolution_progress(evolution) < 1)
        evolution_evaluate(evolution, &current, ANNEALING_ROUNDS);
    schedule_free(&current);
}

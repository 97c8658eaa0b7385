#include "broker/core/search/evolution.h"

/* What things cost, in units of work. */
enum {
    WORK_PER_STEP = 45,
    WORK_PER_GENE = 1,
    WORK_PER_OFFSPRING = 100,
    WORK_TO_SEED_A_CELL = 40
};
enum {
    PARTS_FOR_DUALS = 8,
    PARTS_FOR_DESCENT = 50,
    ONE_LINE_ROUNDS = 200
};
/* Within this of the bound, nothing is left to find. */
#define SETTLED 1e-9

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

/* The clock counts only in the second half of the time, so that a search that keeps up repeats. */
double evolution_progress(const struct evolution *evolution)
{
    const struct search_terms *terms = evolution->terms;
    double by_work = (double)evolution->work / (double)MAX(terms->work, 1);
    double by_time = terms->time_used ? 2.1 * (terms->time_used(terms->context) - 0.5) : 0;

    return evolution->best_makespan <= evolution->annealer.duals.bound * (1 + SETTLED)
               ? 1
               : MAX(by_work, by_time);
}

double evolution_judge(struct evolution *evolution, struct schedule *genes, uint32_t offspring)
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

void evolve_one_line(struct evolution *evolution)
{
    struct schedule line = schedule_new(evolution->matrix);

    schedule_copy(evolution->matrix, &line, evolution->best);
    while (evolution_progress(evolution) < 1)
        evolution_judge(evolution, &line, ONE_LINE_ROUNDS);
    schedule_free(&line);
}

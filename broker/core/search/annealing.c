#include "broker/core/search/annealing.h"

#include <assert.h>
#include <string.h>

#include "broker/core/search/random.h"

/*
 * These were tuned by experiment, on Braun's instances and on larger ones generated in the same
 * way. A temperature is a fraction of a task's mean cost. A penalty is a multiple of its machine's
 * dual value, or of the mean dual value if that is larger.
 */
#define FIRST_TEMPERATURE 0.006
#define LAST_TEMPERATURE 0.0004
#define TARGET_SHARE_OF_GAP 0.8
#define PENALTY_RISE 1.1
#define PENALTY_FALL 0.95
#define LEAST_PENALTY 0.5
#define MOST_PENALTY 30
/* A step that costs this many times the temperature is rejected without drawing a number. */
#define MOST_TEMPERATURES 12
enum {
    LEAST_DUAL_ROUNDS = 20,
    MOST_DUAL_ROUNDS = 1000,
    PAIRINGS_PER_TASK = 2,
    PARTNERS_TRIED = 4,
    STEPS_PER_REVIEW = 2000,
    STEPS_PER_RANDOM_PAIRING = 8
};

/* How much more a pairing costs than its task's cheapest one. */
struct loss {
    float amount;
    struct pairing pairing;
};

static int by_amount(const void *a, const void *b)
{
    const struct loss *x = a, *y = b;

    return x->amount != y->amount ? COMPARE(x->amount, y->amount)
                                  : memcmp(&x->pairing, &y->pairing, sizeof(x->pairing));
}

typedef VEC(struct loss) losses;

/* Keeps the `count` smallest losses, and returns the largest of those. */
static float keep_smallest(losses *all, size_t count)
{
    assert(all->items);
    qsort(all->items, all->len, sizeof(struct loss), by_amount);
    all->len = MIN(all->len, count);
    return all->items[all->len - 1].amount;
}

static void choose_pairings(struct annealer *annealer)
{
    const struct time_matrix *matrix = annealer->matrix;
    const double *duals = annealer->duals.of;
    size_t count = (size_t)PAIRINGS_PER_TASK * matrix->tasks;
    double too_much = INFINITY, total = 0;
    losses all = {0};

    for (uint32_t task = 0; task < matrix->tasks; task++) {
        const double *row = time_matrix_row(matrix, task);
        double least = INFINITY;

        for (uint32_t machine = 0; machine < matrix->machines; machine++)
            least = MIN(least, duals[machine] * row[machine]);
        total += least;
        for (uint32_t machine = 0; machine < matrix->machines; machine++)
            if (duals[machine] * row[machine] - least < too_much)
                VEC_PUSH(all, (struct loss){(float)(duals[machine] * row[machine] - least),
                                            {task, machine}});
        if (all.len > 2 * count)
            too_much = keep_smallest(&all, count);
    }
    keep_smallest(&all, count);
    annealer->pairing_count = (uint32_t)all.len;
    annealer->pairings = xcalloc(all.len, sizeof(struct pairing));
    for (size_t i = 0; i < all.len; i++)
        annealer->pairings[i] = all.items[i].pairing;
    annealer->mean_cost = total / matrix->tasks;
    VEC_FREE(all);
}

void annealer_start(struct annealer *annealer, const struct time_matrix *matrix, uint64_t most_work)
{
    size_t cells = (size_t)matrix->tasks * matrix->machines;
    uint32_t rounds = (uint32_t)MIN(MAX(most_work / cells, LEAST_DUAL_ROUNDS), MOST_DUAL_ROUNDS);

    *annealer = (struct annealer){matrix,
                                  duals_find(matrix, rounds),
                                  .penalties = xcalloc(matrix->machines, sizeof(double)),
                                  .lists = xcalloc(cells, sizeof(uint32_t)),
                                  .sizes = xcalloc(matrix->machines, sizeof(uint32_t)),
                                  .places = xcalloc(matrix->tasks, sizeof(uint32_t)),
                                  .best = schedule_new(matrix)};
    memcpy(annealer->penalties, annealer->duals.of, matrix->machines * sizeof(double));
    choose_pairings(annealer);
}

void annealer_free(struct annealer *annealer)
{
    free(annealer->duals.of);
    free(annealer->pairings);
    free(annealer->penalties);
    free(annealer->lists);
    free(annealer->sizes);
    free(annealer->places);
    schedule_free(&annealer->best);
}

static uint32_t *list_of(const struct annealer *annealer, uint32_t machine)
{
    return annealer->lists + (size_t)machine * annealer->matrix->tasks;
}

static void add_to_list(struct annealer *annealer, uint32_t task, uint32_t machine)
{
    annealer->places[task] = annealer->sizes[machine]++;
    list_of(annealer, machine)[annealer->places[task]] = task;
}

static void move_task(struct annealer *annealer, struct schedule *schedule, uint32_t task,
                      uint32_t to)
{
    uint32_t from = schedule->machine_of[task], *list = list_of(annealer, from);
    uint32_t last = list[--annealer->sizes[from]];

    list[annealer->places[last] = annealer->places[task]] = last;
    add_to_list(annealer, task, to);
    schedule_move(annealer->matrix, schedule, task, to);
}

struct annealing {
    struct annealer *annealer;
    struct schedule *schedule;
    double target, temperature, best_makespan;
    uint64_t rng;
};

static inline double cost_of(const struct annealing *at, uint32_t machine, double added)
{
    double load = at->schedule->loads[machine];

    return at->annealer->duals.of[machine] * added +
           at->annealer->penalties[machine] *
               (MAX(load + added, at->target) - MAX(load, at->target));
}

static void note_if_best(struct annealing *at, uint32_t from, uint32_t to)
{
    const struct time_matrix *matrix = at->annealer->matrix;
    const double *loads = at->schedule->loads;

    if (loads[from] >= at->best_makespan || loads[to] >= at->best_makespan)
        return;
    for (uint32_t machine = 0; machine < matrix->machines; machine++)
        if (loads[machine] >= at->best_makespan && at->annealer->sizes[machine])
            return;
    at->best_makespan = schedule_makespan(matrix, at->schedule);
    schedule_copy(matrix, &at->annealer->best, at->schedule);
}

/* Tries to move the task to the machine, alone or in exchange for the best of a few tasks there. */
static inline void try_pairing(struct annealing *at, struct pairing pairing, uint32_t chance)
{
    struct annealer *annealer = at->annealer;
    uint32_t from = at->schedule->machine_of[pairing.task], to = pairing.machine,
             partner = pairing.task;
    const double *row = time_matrix_row(annealer->matrix, pairing.task);

    if (from == to || row[to] == INFINITY)
        return;

    double cost = cost_of(at, from, -row[from]) + cost_of(at, to, row[to]);
    uint32_t size = annealer->sizes[to], place = (uint32_t)(chance * (uint64_t)size >> 32);

    for (uint32_t i = 0; i < MIN(PARTNERS_TRIED, size); i++) {
        uint32_t other = list_of(annealer, to)[place];
        const double *theirs = time_matrix_row(annealer->matrix, other);
        double each =
            cost_of(at, from, theirs[from] - row[from]) + cost_of(at, to, row[to] - theirs[to]);

        partner = each < cost ? other : partner;
        cost = MIN(each, cost);
        place = place + 1 == size ? 0 : place + 1;
    }
    if (cost > 0 && (cost > MOST_TEMPERATURES * at->temperature ||
                     random_fraction(&at->rng) > exp(-cost / at->temperature)))
        return;
    move_task(annealer, at->schedule, pairing.task, to);
    if (partner != pairing.task)
        move_task(annealer, at->schedule, partner, from);
    note_if_best(at, from, to);
}

static void review_penalties(const struct annealing *at)
{
    const struct annealer *annealer = at->annealer;

    for (uint32_t machine = 0; machine < annealer->matrix->machines; machine++) {
        double price = MAX(annealer->duals.of[machine], 1.0 / annealer->matrix->machines);
        double factor = at->schedule->loads[machine] > at->target ? PENALTY_RISE : PENALTY_FALL;

        annealer->penalties[machine] =
            MIN(MAX(annealer->penalties[machine] * factor, LEAST_PENALTY * price),
                MOST_PENALTY * price);
    }
}

void anneal(struct annealer *annealer, struct schedule *schedule, struct annealing_options options,
            uint64_t *rng)
{
    const struct time_matrix *matrix = annealer->matrix;
    double bound = annealer->duals.bound;
    struct annealing at = {annealer,
                           schedule,
                           bound + TARGET_SHARE_OF_GAP * (options.best_makespan - bound),
                           annealer->mean_cost * FIRST_TEMPERATURE *
                               pow(LAST_TEMPERATURE / FIRST_TEMPERATURE, options.progress),
                           INFINITY,
                           *rng};

    memset(annealer->sizes, 0, matrix->machines * sizeof(uint32_t));
    for (uint32_t task = 0; task < matrix->tasks; task++)
        add_to_list(annealer, task, schedule->machine_of[task]);
    for (uint64_t step = 1; step <= options.steps; step++) {
        uint64_t bits = random_next(&at.rng);

        if (step % STEPS_PER_REVIEW == 0)
            review_penalties(&at);
        try_pairing(&at,
                    step % STEPS_PER_RANDOM_PAIRING
                        ? annealer->pairings[(bits >> 32) * annealer->pairing_count >> 32]
                        : (struct pairing){random_index(&at.rng, matrix->tasks),
                                           random_index(&at.rng, matrix->machines)},
                    (uint32_t)bits);
    }
    if (at.best_makespan < INFINITY)
        schedule_copy(matrix, schedule, &annealer->best);
    *rng = at.rng;
}

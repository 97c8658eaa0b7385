#include "broker/core/search/annealing.h"

#include <assert.h>
#include <string.h>

#include "broker/core/search/random.h"

/*
 * These were set by trial, on Braun's instances and on larger ones made as his are. Heat is a share
 * of a task's mean cost, and a penalty one of its machine's price, or of the mean price if more.
 */
#define FIRST_HEAT 0.006
#define LAST_HEAT 0.0004
#define TARGET_SHARE_OF_GAP 0.8
#define PENALTY_RISE 1.1
#define PENALTY_FALL 0.95
#define LEAST_PENALTY 0.5
#define MOST_PENALTY 30
/* A rise of this many times the heat is all but never taken. */
#define HOPELESS 12
enum {
    LEAST_PRICE_ROUNDS = 20,
    MOST_PRICE_ROUNDS = 1000,
    PAIRINGS_PER_TASK = 2,
    PARTNERS_TRIED = 4,
    STEPS_PER_REVIEW = 2000,
    STEPS_PER_BLIND_PICK = 8
};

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

/* Keeps the least, and returns the amount from which no more can be among them. */
static float cut_down(losses *all, size_t count)
{
    assert(all->items);
    qsort(all->items, all->len, sizeof(struct loss), by_amount);
    all->len = MIN(all->len, count);
    return all->items[all->len - 1].amount;
}

static void choose_pairings(struct polisher *polisher)
{
    const struct etc *etc = polisher->etc;
    const double *prices = polisher->prices.of;
    size_t count = (size_t)PAIRINGS_PER_TASK * etc->tasks;
    double too_much = INFINITY, total = 0;
    losses all = {0};

    for (uint32_t task = 0; task < etc->tasks; task++) {
        const double *row = etc_row(etc, task);
        double least = INFINITY;

        for (uint32_t machine = 0; machine < etc->machines; machine++)
            least = MIN(least, prices[machine] * row[machine]);
        total += least;
        for (uint32_t machine = 0; machine < etc->machines; machine++)
            if (prices[machine] * row[machine] - least < too_much)
                VEC_PUSH(all, (struct loss){(float)(prices[machine] * row[machine] - least),
                                            {task, machine}});
        if (all.len > 2 * count)
            too_much = cut_down(&all, count);
    }
    cut_down(&all, count);
    polisher->pairing_count = (uint32_t)all.len;
    polisher->pairings = xcalloc(all.len, sizeof(struct pairing));
    for (size_t i = 0; i < all.len; i++)
        polisher->pairings[i] = all.items[i].pairing;
    polisher->mean_cost = total / etc->tasks;
    VEC_FREE(all);
}

void polisher_start(struct polisher *polisher, const struct etc *etc, uint64_t most_work)
{
    size_t cells = (size_t)etc->tasks * etc->machines;
    uint32_t rounds = (uint32_t)MIN(MAX(most_work / cells, LEAST_PRICE_ROUNDS), MOST_PRICE_ROUNDS);

    *polisher = (struct polisher){etc,
                                  prices_find(etc, rounds),
                                  .penalties = xcalloc(etc->machines, sizeof(double)),
                                  .lists = xcalloc(cells, sizeof(uint32_t)),
                                  .sizes = xcalloc(etc->machines, sizeof(uint32_t)),
                                  .places = xcalloc(etc->tasks, sizeof(uint32_t)),
                                  .best = schedule_new(etc)};
    memcpy(polisher->penalties, polisher->prices.of, etc->machines * sizeof(double));
    choose_pairings(polisher);
}

void polisher_free(struct polisher *polisher)
{
    free(polisher->prices.of);
    free(polisher->pairings);
    free(polisher->penalties);
    free(polisher->lists);
    free(polisher->sizes);
    free(polisher->places);
    schedule_free(&polisher->best);
}

static uint32_t *list_of(const struct polisher *polisher, uint32_t machine)
{
    return polisher->lists + (size_t)machine * polisher->etc->tasks;
}

static void enlist(struct polisher *polisher, uint32_t task, uint32_t machine)
{
    polisher->places[task] = polisher->sizes[machine]++;
    list_of(polisher, machine)[polisher->places[task]] = task;
}

static void shift(struct polisher *polisher, struct schedule *schedule, uint32_t task, uint32_t to)
{
    uint32_t from = schedule->machine_of[task], *list = list_of(polisher, from);
    uint32_t last = list[--polisher->sizes[from]];

    list[polisher->places[last] = polisher->places[task]] = last;
    enlist(polisher, task, to);
    schedule_move(polisher->etc, schedule, task, to);
}

struct annealing {
    struct polisher *polisher;
    struct schedule *schedule;
    double target, heat, best_makespan;
    uint64_t dice;
};

static inline double cost_of(const struct annealing *at, uint32_t machine, double added)
{
    double load = at->schedule->loads[machine];

    return at->polisher->prices.of[machine] * added +
           at->polisher->penalties[machine] *
               (MAX(load + added, at->target) - MAX(load, at->target));
}

static void note_if_best(struct annealing *at, uint32_t from, uint32_t to)
{
    const struct etc *etc = at->polisher->etc;
    const double *loads = at->schedule->loads;

    if (loads[from] >= at->best_makespan || loads[to] >= at->best_makespan)
        return;
    for (uint32_t machine = 0; machine < etc->machines; machine++)
        if (loads[machine] >= at->best_makespan && at->polisher->sizes[machine])
            return;
    at->best_makespan = schedule_makespan(etc, at->schedule);
    schedule_copy(etc, &at->polisher->best, at->schedule);
}

/* The task goes to the machine, alone or in exchange for the best of a few that are there. */
static inline void try_pairing(struct annealing *at, struct pairing pick, uint32_t chance)
{
    struct polisher *polisher = at->polisher;
    uint32_t from = at->schedule->machine_of[pick.task], to = pick.machine, partner = pick.task;
    const double *row = etc_row(polisher->etc, pick.task);

    if (from == to || row[to] == INFINITY)
        return;

    double cost = cost_of(at, from, -row[from]) + cost_of(at, to, row[to]);
    uint32_t size = polisher->sizes[to], place = (uint32_t)(chance * (uint64_t)size >> 32);

    for (uint32_t i = 0; i < MIN(PARTNERS_TRIED, size); i++) {
        uint32_t other = list_of(polisher, to)[place];
        const double *theirs = etc_row(polisher->etc, other);
        double each =
            cost_of(at, from, theirs[from] - row[from]) + cost_of(at, to, row[to] - theirs[to]);

        partner = each < cost ? other : partner;
        cost = MIN(each, cost);
        place = place + 1 == size ? 0 : place + 1;
    }
    if (cost > 0 &&
        (cost > HOPELESS * at->heat || dice_fraction(&at->dice) > exp(-cost / at->heat)))
        return;
    shift(polisher, at->schedule, pick.task, to);
    if (partner != pick.task)
        shift(polisher, at->schedule, partner, from);
    note_if_best(at, from, to);
}

static void review_penalties(const struct annealing *at)
{
    const struct polisher *polisher = at->polisher;

    for (uint32_t machine = 0; machine < polisher->etc->machines; machine++) {
        double price = MAX(polisher->prices.of[machine], 1.0 / polisher->etc->machines);
        double factor = at->schedule->loads[machine] > at->target ? PENALTY_RISE : PENALTY_FALL;

        polisher->penalties[machine] =
            MIN(MAX(polisher->penalties[machine] * factor, LEAST_PENALTY * price),
                MOST_PENALTY * price);
    }
}

void polish(struct polisher *polisher, struct schedule *schedule, struct polishing terms,
            uint64_t *dice)
{
    const struct etc *etc = polisher->etc;
    double bound = polisher->prices.bound;
    struct annealing at = {polisher,
                           schedule,
                           bound + TARGET_SHARE_OF_GAP * (terms.best_makespan - bound),
                           polisher->mean_cost * FIRST_HEAT *
                               pow(LAST_HEAT / FIRST_HEAT, terms.progress),
                           INFINITY,
                           *dice};

    memset(polisher->sizes, 0, etc->machines * sizeof(uint32_t));
    for (uint32_t task = 0; task < etc->tasks; task++)
        enlist(polisher, task, schedule->machine_of[task]);
    for (uint64_t step = 1; step <= terms.steps; step++) {
        uint64_t bits = dice_roll(&at.dice);

        if (step % STEPS_PER_REVIEW == 0)
            review_penalties(&at);
        try_pairing(&at,
                    step % STEPS_PER_BLIND_PICK
                        ? polisher->pairings[(bits >> 32) * polisher->pairing_count >> 32]
                        : (struct pairing){dice_below(&at.dice, etc->tasks),
                                           dice_below(&at.dice, etc->machines)},
                    (uint32_t)bits);
    }
    if (at.best_makespan < INFINITY)
        schedule_copy(etc, schedule, &polisher->best);
    *dice = at.dice;
}

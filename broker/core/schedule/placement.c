#include "broker/core/schedule/placement.h"

#include "base/clock.h"
#include "broker/core/fit/forecast.h"
#include "broker/core/schedule/minmin.h"
#include "broker/core/search/search.h"

/* Bounds the work that one group can cost. */
enum {
    MOST_REPACKS = 8
};

/* To Min-min, a job's machines are its offers: each puts up its tightest bank. */
static size_t offer_count(void *context, size_t task)
{
    return ((struct group *)context)->jobs[task].ask.demand->offers.len;
}

static bool offer_completion(void *context, size_t task, size_t machine, struct completion *out)
{
    const struct group *group = context;
    const struct ask *ask = &group->jobs[task].ask;
    const struct offer *offer = &ask->demand->offers.items[machine];
    struct spot spot;

    if ((group->avoid_claimed_pools && offer->pool->claimed && !ask->has_booking) ||
        !fit_now(ask, offer->pool, &spot))
        return false;

    out->time = ask->rules && ask->rules->placement->is_blind
                    ? spot.bank->node->id
                    : forecast_run_us(ask, offer) + forecast_delay_us(ask, offer, spot.bank->node);
    out->tie = offer_rank(ask->demand, offer) << 47 | (uint64_t)spot.bank->free_gpus << 32 |
               (uint64_t)spot.bank->free_cpus;
    return true;
}

static void offer_assign(void *context, size_t task, size_t machine)
{
    struct placing *placing = &((struct group *)context)->jobs[task];

    if (fit_now(&placing->ask, placing->ask.demand->offers.items[machine].pool, &placing->spot))
        spot_take(&placing->ask, &placing->spot);
}

static struct minmin_problem problem_of(struct group *group)
{
    return (struct minmin_problem){group->count, group, offer_count, offer_completion,
                                   offer_assign};
}

static bool best_offer(struct group *group, size_t task, size_t *machine, int64_t *time_us)
{
    struct minmin_problem problem = problem_of(group);

    return minmin_best(&problem, task, machine, time_us);
}

static bool seat(struct group *group, size_t task)
{
    size_t machine;

    if (!best_offer(group, task, &machine, &(int64_t){0}))
        return false;
    offer_assign(group, task, machine);
    return true;
}

static void unseat_all(struct group *group)
{
    for (struct placing *placing = group->jobs; placing < group->jobs + group->count; placing++) {
        if (placing->spot.bank)
            spot_return(&placing->ask, &placing->spot);
        placing->spot.bank = NULL;
    }
}

/* Lets `arrange` seat everyone afresh, and puts them back if it cannot. */
static bool rearrange(struct group *group, bool (*arrange)(struct group *group))
{
    struct spot before[GROUP_MOST_JOBS];
    size_t count = group->count;

    for (size_t i = 0; i < count; i++)
        before[i] = group->jobs[i].spot;
    unseat_all(group);
    if (arrange(group))
        return true;
    unseat_all(group);
    for (size_t i = 0; i < count; i++) {
        group->jobs[i].spot = before[i];
        if (before[i].bank)
            spot_take(&group->jobs[i].ask, &before[i]);
    }
    return false;
}

static bool is_harder(const struct demand *a, const struct demand *b)
{
    if (a->wanted->gpus != b->wanted->gpus && a->offers.len == b->offers.len)
        return a->wanted->gpus > b->wanted->gpus;
    if (a->offers.len != b->offers.len)
        return a->offers.len < b->offers.len;
    if (a->wanted->cpus != b->wanted->cpus)
        return a->wanted->cpus > b->wanted->cpus;
    return a->wanted->mem_mib > b->wanted->mem_mib;
}

static bool seat_hardest_first(struct group *group)
{
    for (;;) {
        struct placing *hardest = NULL;

        for (struct placing *each = group->jobs; each < group->jobs + group->count; each++)
            if (!each->spot.bank && (!hardest || is_harder(each->ask.demand, hardest->ask.demand)))
                hardest = each;
        if (!hardest)
            return true;
        if (!seat(group, (size_t)(hardest - group->jobs)))
            return false;
    }
}

static bool seat_by_minmin(struct group *group)
{
    struct minmin_problem problem = problem_of(group);

    return minmin_solve(&problem);
}

/* Among jobs that ask for the same, every order gives the same spots. */
static bool is_mixed(const struct group *group)
{
    for (size_t i = 1; i < group->count; i++)
        if (group->jobs[i].ask.demand != group->jobs[0].ask.demand)
            return true;
    return false;
}

int64_t group_completion_us(struct group *group, const struct ask *ask)
{
    size_t machine;
    int64_t time_us;

    group->jobs[group->count] = (struct placing){.ask = *ask};
    return best_offer(group, group->count, &machine, &time_us) ? time_us : NEVER_US;
}

bool group_has_room(struct group *group, const struct ask *ask)
{
    return group_completion_us(group, ask) != NEVER_US;
}

bool group_admit(struct group *group, struct job *job, const struct ask *ask)
{
    group->jobs[group->count++] = (struct placing){.job = job, .ask = *ask};
    if (seat(group, group->count - 1) || (is_mixed(group) && group->repacks++ < MOST_REPACKS &&
                                          rearrange(group, seat_hardest_first)))
        return true;
    group->count--;
    return false;
}

void group_place(struct group *group)
{
    if (is_mixed(group))
        rearrange(group, seat_by_minmin);
}

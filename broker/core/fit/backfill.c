#include "broker/core/fit/backfill.h"

#include <utlist.h>

#include "base/clock.h"
#include "broker/core/fit/headroom.h"
#include "broker/core/fit/lending.h"

#define HELD_NODE_FILL_US (3600 * SECOND_US)

struct prospect {
    struct bank *bank;
    int64_t start_us;      /* NEVER_US if it cannot be promised */
    struct amount surplus; /* by then; where negative, jobs without a limit are in the way */
};

static struct amount growth_by(const struct ask *ask, const struct node *node, int64_t time_us)
{
    struct amount growth = {0};
    const struct run *run;

    DL_FOREACH (ask->headroom ? node->runs : NULL, run)
        if (run_is_over(run, ask->now_us, time_us))
            growth = amount_plus(growth, headroom_growth(ask, run));
    return growth;
}

/* What the job could have there at a time, if nothing else started. */
static struct amount free_at(const struct ask *ask, const struct bank *bank, int64_t time_us)
{
    struct amount available = amount_minus(
        bank_free(bank), ask_must_leave(ask, bank, time_us, growth_by(ask, bank->node, time_us)));
    const struct run *run;

    DL_FOREACH (bank->node->runs, run)
        if (run_is_over(run, ask->now_us, time_us))
            available = amount_plus(available, run_holds_in(run, bank));
    return available;
}

static void try_start(const struct ask *ask, struct prospect *prospect, struct amount need,
                      int64_t time_us)
{
    if (time_us < prospect->start_us && amount_covers(free_at(ask, prospect->bank, time_us), need))
        prospect->start_us = time_us;
}

static struct prospect prospect_of(const struct ask *ask, struct bank *bank, int64_t now_us)
{
    struct amount need = demand_least(ask->demand, bank);
    struct prospect prospect = {bank, NEVER_US};
    const struct run *run;

    /* It can fit already, where only another reservation keeps it out. */
    try_start(ask, &prospect, need, now_us);
    DL_FOREACH (bank->node->runs, run)
        try_start(ask, &prospect, need, run_end_us(run, now_us));
    VEC_EACH (booked, bank->node->bookings)
        try_start(ask, &prospect, need, MAX(booked->booking->end_us, now_us));
    prospect.surplus = amount_minus(free_at(ask, bank, MIN(prospect.start_us, NEVER_US - 1)), need);
    return prospect;
}

/*
 * What is in the way on a held node never grows, so the choice moves only to a node that is
 * nearer still, and the job starts in the end.
 */
static bool is_nearer(const struct prospect *a, const struct prospect *b)
{
    struct amount x = amount_least(a->surplus, (struct amount){0});
    struct amount y = amount_least(b->surplus, (struct amount){0});

    if (a->start_us != b->start_us)
        return a->start_us < b->start_us;
    if (x.gpus != y.gpus)
        return x.gpus > y.gpus;
    if (x.cpus != y.cpus)
        return x.cpus > y.cpus;
    return x.mem_mib != y.mem_mib ? x.mem_mib > y.mem_mib : a->bank->node->id < b->bank->node->id;
}

/* Whether this bank, and so every bank that is due after it, must be worse than the best. */
static bool is_past_hope(const struct ask *ask, const struct bank *bank,
                         const struct prospect *best)
{
    if (best->start_us != NEVER_US)
        return bank->due_us >= best->start_us;
    return bank->due_us == NEVER_US &&
           bank->free_gpus - ask->demand->wanted->gpus < MIN(best->surplus.gpus, 0);
}

int64_t reserve_soonest_us(const struct ask *ask, struct bank *bank)
{
    return prospect_of(ask, bank, ask->now_us).start_us;
}

struct bank *reserve_for(const struct ask *ask, int64_t now_us)
{
    struct prospect best = {0};

    VEC_EACH (offer, ask->demand->offers) {
        if (offer->pool->claimed || lending_denies_offer(ask, offer))
            continue;
        TREE_EACH (bank, &offer->pool->due, struct bank, in_due) {
            if (best.bank && is_past_hope(ask, bank, &best))
                break;
            if (!ask_can_await(ask, bank))
                continue;

            struct prospect prospect = prospect_of(ask, bank, now_us);

            if (!best.bank || is_nearer(&prospect, &best))
                best = prospect;
        }
    }
    if (best.bank)
        best.bank->reservation = (struct reservation){
            .active = true,
            .user = ask->user,
            .until_us = best.start_us == NEVER_US ? now_us + HELD_NODE_FILL_US : best.start_us,
            .spare = amount_most(best.surplus, (struct amount){0}),
            .headroom = headroom_to_leave(
                ask, best.bank, growth_by(ask, best.bank->node, MIN(best.start_us, NEVER_US - 1))),
        };
    return best.bank;
}

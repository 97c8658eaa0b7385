#include "broker/core/reserve.h"

#include <utlist.h>

#include "base/clock.h"

#define HELD_NODE_FILL_US (3600 * SECOND_US)

struct prospect {
    struct bank *bank;
    int64_t start_us;      /* NEVER_US if it cannot be promised */
    struct amount surplus; /* by then; where negative, jobs without a limit are in the way */
};

/* What the bank has free once the jobs whose limits fall by `time_us` have ended. */
static struct amount free_at(const struct bank *bank, int64_t time_us)
{
    struct amount available = bank_free(bank);
    const struct run *run;

    DL_FOREACH (bank->node->runs, run) {
        if (run->limit_us <= time_us)
            available =
                amount_plus(available, (struct amount){run->bank == bank ? run->held.gpus : 0,
                                                       run->held.cpus, run->held.mem_mib});
    }
    return available;
}

static struct prospect prospect_of(const struct ask *ask, struct bank *bank, int64_t now_us)
{
    struct amount need = demand_least(ask->demand, bank->node);
    /* It can fit already, where only another reservation keeps it out. */
    int64_t start_us = amount_covers(bank_free(bank), need) ? now_us : NEVER_US;
    const struct run *run;

    DL_FOREACH (bank->node->runs, run)
        if (run->limit_us < start_us && amount_covers(free_at(bank, run->limit_us), need))
            start_us = run->limit_us;
    start_us = MAX(start_us, now_us);
    return (struct prospect){bank, start_us,
                             amount_minus(free_at(bank, MIN(start_us, NEVER_US - 1)), need)};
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

struct bank *reserve_for(const struct ask *ask, int64_t now_us)
{
    struct prospect best = {0};

    VEC_EACH (offer, ask->demand->offers) {
        if (offer->pool->claimed)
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
            .until_us = best.start_us == NEVER_US ? now_us + HELD_NODE_FILL_US : best.start_us,
            .spare = amount_minus(best.surplus, amount_least(best.surplus, (struct amount){0})),
        };
    return best.bank;
}

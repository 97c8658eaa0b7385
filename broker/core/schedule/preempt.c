#include "broker/core/schedule/preempt.h"

#include <inttypes.h>
#include <utlist.h>

#include "broker/core/fit/headroom.h"
#include "broker/core/fit/lending.h"
#include "broker/core/fit/limits.h"
#include "broker/core/jobs/lifecycle.h"

/* Bounds the work of one pass. */
enum {
    MOST_PREEMPTORS = 128
};

typedef VEC(struct run *) victims;

bool preempt_is_under_way(const struct core *core, const struct job *job)
{
    VEC_EACH (each, core->preemptors)
        if (each->job_id == job->id)
            return true;
    return false;
}

/* Borrowers first, then the lowest level, and then the one that loses the least work. */
static int cheapest_first(const void *a, const void *b)
{
    const struct run *x = *(struct run *const *)a, *y = *(struct run *const *)b;

    if (run_is_borrowed(x) != run_is_borrowed(y))
        return run_is_borrowed(x) ? -1 : 1;
    if (x->job->demand->qos->priority != y->job->demand->qos->priority)
        return COMPARE(x->job->demand->qos->priority, y->job->demand->qos->priority);
    return x->record->started_us != y->record->started_us
               ? COMPARE(y->record->started_us, x->record->started_us)
               : COMPARE(y->job->id, x->job->id);
}

/* What it left would be kept for its people. */
static bool runs_on_booking(const struct ask *ask, const struct bank *bank, const struct run *run)
{
    VEC_EACH (booked, bank->node->bookings)
        if (booking_excludes(booked->booking, ask, bank, ask->now_us) &&
            rules_list_admits(ask->rules, booked->booking->users, run->job->submission->user->name))
            return true;
    return false;
}

/* `room` and `growth` are what the node would have once some of its jobs had stopped. */
static bool would_fit(const struct ask *ask, const struct bank *bank, struct amount room,
                      struct amount growth)
{
    return amount_covers(amount_minus(room, ask_must_leave(ask, bank, ask->now_us, growth)),
                         demand_least(ask->demand, bank));
}

/* Whether stopping some would make room, and which; none if those that are stopping suffice. */
static bool choose_victims(const struct core *core, const struct ask *ask, const struct bank *bank,
                           victims *out)
{
    struct amount room = bank_free(bank), growth = {0};
    struct run *run;

    out->len = 0;
    VEC_EACH (other, core->preemptors)
        if (other->node_id == bank->node->id)
            room = amount_minus(room, other->need);
    DL_FOREACH (bank->node->runs, run) {
        const struct demand *theirs = run->job->demand;
        /* One that was learned from its node after a restore could not start again. */
        bool is_candidate =
            !*run->record->reason && run->job->max_attempts && theirs->wanted->preemptible &&
            (run_is_borrowed(run) || theirs->qos->priority < ask->demand->qos->priority) &&
            !runs_on_booking(ask, bank, run);

        if (is_candidate)
            VEC_PUSH(*out, run);
        if (is_candidate || run->record->preempted) {
            room = amount_plus(room, run_holds_in(run, bank));
            growth = amount_plus(growth, headroom_growth(ask, run));
        }
    }
    if (!would_fit(ask, bank, room, growth))
        return false;
    if (out->len)
        qsort(out->items, out->len, sizeof(struct run *), cheapest_first);
    /* Spare the dearest that can be spared. */
    for (size_t i = out->len; i-- > 0;) {
        struct amount without = amount_minus(room, run_holds_in(out->items[i], bank));
        struct amount less_growth = amount_minus(growth, headroom_growth(ask, out->items[i]));

        if (would_fit(ask, bank, without, less_growth)) {
            room = without;
            growth = less_growth;
            VEC_DROP(*out, i);
        }
    }
    return true;
}

static bool make_room(struct core *core, const struct job *job, const struct ask *ask)
{
    const struct bank *best = NULL;
    size_t fewest = SIZE_MAX;
    victims chosen = {0};

    VEC_EACH (offer, ask->demand->offers) {
        if (offer->is_abroad)
            continue;
        TREE_EACH (bank, &offer->pool->open, struct bank, in_open) {
            /* Where it fits as it is, it is only a reservation that keeps it out. */
            if (ask_can_await(ask, bank) && choose_victims(core, ask, bank, &chosen) &&
                chosen.len < fewest &&
                (chosen.len ||
                 !amount_covers(ask_free(ask, bank), demand_least(ask->demand, bank)))) {
                best = bank;
                fewest = chosen.len;
            }
        }
    }
    if (best && choose_victims(core, ask, best, &chosen)) {
        const char *user = job->submission->user->name;

        VEC_EACH (victim, chosen)
            job_stop(core, (*victim)->job, user,
                     arena_printf(&core->effects_arena, "preempted by job %" PRIu64 " of %s, %s",
                                  job->id, user,
                                  run_is_borrowed(*victim)
                                      ? "whose site owns the node"
                                      : arena_printf(&core->effects_arena, "in QoS %s",
                                                     ask->demand->qos->name)),
                     true);
        VEC_PUSH(core->preemptors,
                 (struct preemptor){job->id, best->node->id, demand_least(ask->demand, best)});
    }
    VEC_FREE(chosen);
    return best != NULL;
}

/* The jobs of its user and QoS for which others are being stopped already. */
static struct tally promised_to(const struct core *core, const struct ask *ask)
{
    struct tally tally = {0};

    VEC_EACH (each, core->preemptors) {
        const struct job *job = core_job(core, each->job_id);

        if (job && job->phase == PHASE_WAITING && job->submission->user == ask->user &&
            job->demand->qos == ask->demand->qos) {
            tally.running++;
            tally.gpus += job->demand->wanted->gpus;
        }
    }
    return tally;
}

void preempt_for(struct core *core, struct job *job, const struct ask *ask)
{
    if (!core->preemptible_runs ||
        (!ask->demand->qos->priority && !(ask->demand->origin && ask->demand->origin->loans.len)))
        return;
    for (; job && core->preemptors.len < MOST_PREEMPTORS; job = queue_next_alike(job))
        if (!preempt_is_under_way(core, job) &&
            (quotas_binding_beside(ask, promised_to(core, ask)) || !make_room(core, job, ask)))
            return;
}

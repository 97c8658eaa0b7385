#include "broker/core/fit/lending.h"

#include <utlist.h>

#include "base/parse/dates.h"
#include "broker/core/jobs/lifecycle.h"
#include "proto/model/codec.h"
#include "proto/model/inventory.h"

bool lending_comes_second(const struct site *borrower, const struct site *lender)
{
    return lender != borrower && lender->is_wanted;
}

static bool is_in_round(const struct ask *ask, const struct offer *offer)
{
    bool comes_second = offer->is_abroad && offer->pool->site->is_wanted;

    return ask->round == ROUND_ANY || comes_second == (ask->round == ROUND_SECOND);
}

enum denial lending_denies_offer(const struct ask *ask, const struct offer *offer)
{
    const Resources *wanted = ask->demand->wanted;
    const struct loan *loan = offer->loan;

    if (!is_in_round(ask, offer))
        return DENIAL_OTHER_ROUND;
    if (!offer->is_abroad || !ask->user)
        return DENIAL_NONE;
    if (!loan)
        return DENIAL_UNTRUSTED;
    if (!loan_covers_user(loan->terms, ask->user->name) ||
        (ask->user->is_local && !loan->terms->with_local))
        return DENIAL_USER;
    if (!offer->has_lent_model || (loan->terms->gpus && wanted->gpus > loan->terms->gpus))
        return DENIAL_GPUS;
    if (loan->terms->preemptible_only && !wanted->preemptible)
        return DENIAL_NOT_PREEMPTIBLE;
    if (loan_has_time(loan->opening, wanted->preemptible, offer->limit_s, ask->now_us))
        return DENIAL_NONE;
    return loan->opening.is_open ? DENIAL_TOO_LONG : DENIAL_CLOSED;
}

enum denial lending_denies_bank(const struct ask *ask, const struct bank *bank)
{
    const struct offer *offer = demand_offer(ask->demand, bank->pool);
    enum denial denial = lending_denies_offer(ask, offer);

    if (!denial && offer->is_abroad && ask->user &&
        !loan_covers_node(offer->loan->terms, bank->node->name))
        return DENIAL_GPUS;
    if (!denial && offer->is_abroad && ask->user && *bank->node->inventory->sandbox_fault)
        return DENIAL_NO_SANDBOX;
    return denial;
}

int64_t lending_gpus_left(const struct ask *ask, const struct bank *bank)
{
    const struct offer *offer = demand_offer(ask->demand, bank->pool);
    const struct run *run;

    if (!ask->user || !offer->loan || !offer->loan->terms->gpus)
        return NODE_MOST_GPUS;

    int64_t left = offer->loan->terms->gpus;

    DL_FOREACH (bank->node->runs, run)
        if (run->job->demand->origin == ask->demand->origin)
            left -= (int64_t)run->record->n_gpu_uuids;
    return left;
}

const char *lending_describe(struct arena *arena, const struct ask *ask, const struct bank *bank)
{
    const struct loan *loan = demand_offer(ask->demand, bank->pool)->loan;
    const char *lender = bank->pool->site->name, *borrower = ask->demand->origin->name;

    switch (lending_denies_bank(ask, bank)) {
    case DENIAL_UNTRUSTED:
        return arena_printf(arena,
                            "not lent, since site %s does not trust site %s; an operator of %s "
                            "can run 'gpool admin trust %s'",
                            lender, borrower, lender, borrower);
    case DENIAL_NO_SANDBOX:
        return arena_printf(arena, "closed to guests, since %s cannot make a sandbox: %s",
                            bank->node->name, bank->node->inventory->sandbox_fault);
    case DENIAL_USER:
        return arena_printf(arena, "not lent to %s; see 'gpool sites'", ask->user->name);
    case DENIAL_NOT_PREEMPTIBLE:
        return "lent only to jobs with --preemptible";
    case DENIAL_CLOSED:
        return arena_printf(arena, "not lent until %s",
                            format_zoned_moment(loan->opening.until_us).text);
    case DENIAL_TOO_LONG:
        return arena_printf(
            arena, "lent only until %s, so a job needs a -t that ends by then, or --preemptible",
            format_zoned_moment(loan->opening.until_us).text);
    case DENIAL_GPUS:
        return "not lent, or not with so many GPUs; see 'gpool sites'";
    default:
        return arena_printf(arena, "lending site %s as many GPUs as it may have", borrower);
    }
}

bool run_is_borrowed(const struct run *run)
{
    return run->job->demand->origin && run->job->demand->origin != run->node->site;
}

void core_set_loans(struct core *core, const char *lender, Loan *const *loans, size_t count)
{
    struct site *site = sites_get(&core->cluster.sites, lender);

    site->loans.len = 0;
    arena_free(&site->arena);
    for (size_t i = 0; i < count; i++)
        VEC_PUSH(site->loans, (struct loan){sites_get(&core->cluster.sites, loans[i]->site),
                                            codec_clone(&site->arena, loans[i])});
    core->cluster.types_version++;
    core->cluster.nodes_version++;
    core->loans_due_us = 0;
    core->changed = true;
}

/* NULL if it may go on. One that cannot be preempted keeps what it was lent, while there is trust.
 */
static const char *cause_to_stop(struct core *core, const struct run *run)
{
    const struct demand *demand = run->job->demand;
    const struct site *lender = run->node->site;
    const struct loan *loan = site_loan(lender, demand->origin);

    if (!loan)
        return arena_printf(&core->effects_arena,
                            "preempted, since site %s no longer trusts site %s", lender->name,
                            demand->origin->name);
    if (!demand->wanted->preemptible ||
        (loan->opening.is_open && loan_covers_node(loan->terms, run->node->name) &&
         loan_covers_user(loan->terms, run->job->submission->user->name) &&
         gpu_model_matches(loan->terms->gpu_model, run->record->gpu_model)))
        return NULL;
    return arena_printf(&core->effects_arena, "preempted, since site %s has taken its node back",
                        lender->name);
}

static void review_loans(struct core *core, int64_t now_us)
{
    struct run *run;

    core->loans_due_us = NEVER_US;
    core->cluster.sites.loans_reviewed_us = now_us;
    VEC_EACH (site, core->cluster.sites.all) {
        VEC_EACH (loan, (*site)->loans) {
            loan->opening = loan_opening(loan->terms, now_us);
            core->loans_due_us = MIN(core->loans_due_us, loan->opening.until_us);
        }
    }
    TREE_EACH (node, &core->cluster.nodes, struct node, in_cluster) {
        DL_FOREACH (node->runs, run) {
            const char *cause =
                run_is_borrowed(run) && !*run->record->reason ? cause_to_stop(core, run) : NULL;

            if (cause)
                job_stop(core, run->job,
                         arena_printf(&core->effects_arena, "site %s", node->site->name), cause,
                         true);
        }
    }
}

void lending_note_wanted(struct core *core, const struct site *also)
{
    VEC_EACH (site, core->cluster.sites.all)
        (*site)->is_wanted = ((*site)->waiting || *site == also) && (*site)->loans.len;
}

void lending_review(struct core *core, int64_t now_us)
{
    /* The clock may also have been set back. */
    if (now_us >= core->loans_due_us || now_us < core->cluster.sites.loans_reviewed_us)
        review_loans(core, now_us);
    lending_note_wanted(core, NULL);
}

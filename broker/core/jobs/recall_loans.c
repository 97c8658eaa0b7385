#include "broker/core/jobs/recall_loans.h"

#include <utlist.h>

#include "broker/core/fit/lending.h"
#include "broker/core/jobs/lifecycle.h"

/*
 * Returns why a borrower must stop, or NULL if it may go on. A job that is not preemptible keeps
 * what it was lent for as long as the lender trusts its site.
 */
static const char *cause_to_stop(struct core *core, const struct run *run)
{
    const struct resource_request *request = run->job->request;
    const struct site *lender = run->node->site;
    const struct loan *loan = site_loan(lender, request->origin);

    if (!loan)
        return arena_printf(&core->effects_arena,
                            "preempted, since site %s no longer trusts site %s", lender->name,
                            request->origin->name);
    if (!request->wanted->preemptible ||
        (loan->opening.is_open && loan_covers_node(loan->terms, run->node->name) &&
         loan_covers_user(loan->terms, run->job->submission->user->name) &&
         gpu_model_matches(loan->terms->gpu_model, run->record->gpu_model)))
        return NULL;
    return arena_printf(&core->effects_arena, "preempted, since site %s has taken its node back",
                        lender->name);
}

static void apply_loans(struct core *core, int64_t now_us)
{
    const struct allocation *allocation;

    core->loans_due_us = NEVER_US;
    core->cluster.sites.loans_reviewed_us = now_us;
    VEC_EACH (site, core->cluster.sites.all) {
        VEC_EACH (loan, (*site)->loans) {
            loan->opening = loan_opening(loan->terms, now_us);
            core->loans_due_us = MIN(core->loans_due_us, loan->opening.until_us);
        }
    }
    TREE_EACH (node, &core->cluster.nodes, struct node, in_cluster) {
        DL_FOREACH (node->allocations, allocation) {
            struct run *run = allocation->run;
            const char *cause =
                run_is_borrowed(run) && run->state == RUN_RUNNING ? cause_to_stop(core, run) : NULL;

            if (cause)
                job_stop(core, run->job, STOP_PREEMPT,
                         arena_printf(&core->effects_arena, "site %s", node->site->name), cause);
        }
    }
}

void loans_review(struct core *core, int64_t now_us)
{
    /* The clock may also have been set back. */
    if (now_us >= core->loans_due_us || now_us < core->cluster.sites.loans_reviewed_us)
        apply_loans(core, now_us);
    lending_note_own_waiting(core, NULL);
}

void loans_note_run(struct core *core, const struct run *run)
{
    if (!run_is_borrowed(run))
        return;
    core->loans_due_us = 0;
    core->changed = true;
}

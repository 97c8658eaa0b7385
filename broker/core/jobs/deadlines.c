#include "broker/core/jobs/deadlines.h"

#include "base/clock.h"
#include "base/parse/dates.h"
#include "broker/core/jobs/lifecycle.h"

static int by_expiry(const struct tree_node *a, const struct tree_node *b)
{
    const struct submission *x = CONTAINER_OF(a, struct submission, in_deadlines);
    const struct submission *y = CONTAINER_OF(b, struct submission, in_deadlines);

    return x->expiry_us != y->expiry_us ? COMPARE(x->expiry_us, y->expiry_us)
                                        : COMPARE(x->id, y->id);
}

/* In whole seconds, so that a batch is not searched more often than that. */
static int64_t expiry_us(const struct job *job)
{
    if (!job->deadline_us || job->phase == PHASE_ABSENT || job->phase == PHASE_RUNNING ||
        job->phase == PHASE_UNRECONCILED)
        return NEVER_US;
    return (job->deadline_us / SECOND_US + 1 - job->request->wanted->time_limit_s) * SECOND_US;
}

static void refile(struct core *core, struct submission *submission, int64_t time_us)
{
    tree_remove(&core->deadlines, &submission->in_deadlines);
    submission->expiry_us = time_us;
    if (time_us != NEVER_US)
        tree_insert(&core->deadlines, &submission->in_deadlines, by_expiry);
}

void deadlines_note(struct core *core, const struct job *job)
{
    if (!job->submission->unfinished || expiry_us(job) < job->submission->expiry_us)
        refile(core, job->submission, expiry_us(job));
}

int64_t deadlines_next_us(const struct core *core)
{
    const struct submission *first =
        TREE_ITEM(tree_first(&core->deadlines), struct submission, in_deadlines);

    return first ? first->expiry_us : NEVER_US;
}

static void expire(struct core *core, struct job *job, int64_t now_us)
{
    job_cancel_waiting(core, job,
                       arena_printf(&core->effects_arena,
                                    "it could no longer end by its deadline, %s",
                                    format_zoned_moment(job->deadline_us).text),
                       now_us);
}

void deadlines_review(struct core *core, int64_t now_us)
{
    while (deadlines_next_us(core) <= now_us) {
        struct submission *submission =
            CONTAINER_OF(tree_first(&core->deadlines), struct submission, in_deadlines);

        refile(core, submission, NEVER_US);
        for (struct job *job = submission->jobs; job < submission->jobs + submission->job_count;
             job++) {
            if (expiry_us(job) <= now_us)
                expire(core, job, now_us);
            else
                deadlines_note(core, job);
        }
    }
}

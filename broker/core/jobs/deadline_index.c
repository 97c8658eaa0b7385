#include "broker/core/jobs/deadline_index.h"

#include "base/clock.h"

static int by_expiry(const struct tree_node *a, const struct tree_node *b)
{
    const struct submission *x = CONTAINER_OF(a, struct submission, in_deadlines);
    const struct submission *y = CONTAINER_OF(b, struct submission, in_deadlines);

    return x->expiry_us != y->expiry_us ? COMPARE(x->expiry_us, y->expiry_us)
                                        : COMPARE(x->id, y->id);
}

/* The time is in whole seconds, so that a batch is not searched more than once a second. */
int64_t job_expiry_us(const struct job *job)
{
    if (!job->deadline_us || job->phase == PHASE_ABSENT || job->phase == PHASE_RUNNING ||
        job->phase == PHASE_UNRECONCILED)
        return NEVER_US;
    return (job->deadline_us / SECOND_US + 1 - job->request->wanted->time_limit_s) * SECOND_US;
}

static void set_expiry(struct core *core, struct submission *submission, int64_t time_us)
{
    tree_remove(&core->deadlines, &submission->in_deadlines);
    submission->expiry_us = time_us;
    if (time_us != NEVER_US)
        tree_insert(&core->deadlines, &submission->in_deadlines, by_expiry);
}

void deadline_index_note(struct core *core, const struct job *job)
{
    if (!job->submission->unfinished || job_expiry_us(job) < job->submission->expiry_us)
        set_expiry(core, job->submission, job_expiry_us(job));
}

void deadline_index_remove(struct core *core, struct submission *submission)
{
    set_expiry(core, submission, NEVER_US);
}

struct submission *deadline_index_first(const struct core *core)
{
    return TREE_ITEM(tree_first(&core->deadlines), struct submission, in_deadlines);
}

#include "broker/core/model/job_index.h"

#include "broker/core/model/state.h"
#include "proto/model/job_spec.h"

static int by_last_job(const struct tree_node *a, const struct tree_node *b)
{
    const struct submission *x = CONTAINER_OF(a, struct submission, in_core);
    const struct submission *y = CONTAINER_OF(b, struct submission, in_core);

    return COMPARE(x->id + (x->job_count - 1), y->id + (y->job_count - 1));
}

void job_index_add(struct core *core, struct submission *submission)
{
    tree_insert(&core->submissions, &submission->in_core, by_last_job);
}

struct submission *core_submission_from(const struct core *core, uint64_t job_id)
{
    struct submission probe = {.id = job_id, .job_count = 1};

    return TREE_ITEM(tree_seek(&core->submissions, &probe.in_core, by_last_job), struct submission,
                     in_core);
}

struct job *core_job_from(const struct core *core, uint64_t id)
{
    for (struct submission *submission; (submission = core_submission_from(core, id));)
        for (id = MAX(id, submission->id); id - submission->id < submission->job_count; id++)
            if (submission->jobs[id - submission->id].phase != PHASE_ABSENT)
                return &submission->jobs[id - submission->id];
    return NULL;
}

struct job *core_job_after(const struct core *core, const struct job *job)
{
    struct submission *own = job->submission;
    struct submission *next = job + 1 < own->jobs + own->job_count
                                  ? own
                                  : TREE_ITEM(tree_next(&own->in_core), struct submission, in_core);
    struct job *likely = !next         ? NULL
                         : next == own ? &own->jobs[job->id + 1 - own->id]
                                       : next->jobs;

    return !likely || likely->phase != PHASE_ABSENT ? likely : core_job_from(core, likely->id);
}

struct job *core_job(const struct core *core, uint64_t id)
{
    struct submission *submission = core_submission_from(core, id);

    if (!submission || submission->id > id)
        return NULL;

    struct job *job = &submission->jobs[id - submission->id];

    return job->phase == PHASE_ABSENT ? NULL : job;
}

struct job *core_attempt(const struct core *core, uint32_t node_id, const AttemptId *id)
{
    struct job *job = core_job(core, id->job_id);

    if (!job || !job->run || job->run->node->id != node_id)
        return NULL;

    AttemptId own = attempt_id_of(job->id, job->run->record);

    return attempt_id_equal(&own, id) ? job : NULL;
}

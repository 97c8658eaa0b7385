/*
 * Handles a node's report that an attempt has ended, or that the node has handed it back unstarted.
 */
#include "base/clock.h"
#include "broker/core/core.h"
#include "broker/core/fit/fit.h"
#include "broker/core/fit/job_query.h"
#include "broker/core/fit/limits.h"
#include "broker/core/fit/locality.h"
#include "broker/core/jobs/lifecycle.h"
#include "broker/core/jobs/outcomes.h"
#include "broker/core/jobs/recall_loans.h"
#include "broker/core/model/job_index.h"
#include "proto/model/job_spec.h"

/* How long a node is passed over after it had no account for the user. */
#define EXCLUSION_US (300 * SECOND_US)
/* How long a node is passed over after it said, by its own clock, that it is not lent. */
#define FIRM_EXCLUSION_US (30 * SECOND_US)

/*
 * Excludes the job's node for its user and returns true, unless no other node could hold the job.
 */
static bool try_elsewhere(struct core *core, struct job *job, int64_t now_us)
{
    struct user *user = job->submission->user;

    VEC_PUSH(user->exclusions, (struct node_exclusion){job->run->node->id, now_us + EXCLUSION_US});
    request_resolve(&core->requests, job->request);

    bool elsewhere = fit_ever(&(struct fit_query){job->request, user, now_us, .user = user}, false);

    user->exclusions.len -= !elsewhere;
    return elsewhere;
}

static void forget_unexpected_attempt(struct core *core, struct node *node, const AttemptId *id)
{
    for (size_t i = node->unexpected_attempts.len; i-- > 0;) {
        if (!attempt_id_equal(&node->unexpected_attempts.items[i], id))
            continue;
        VEC_DROP(node->unexpected_attempts, i);
        cluster_review_node(&core->cluster, node);
        core->changed = true;
    }
}

/*
 * Notes why the node handed the job back, if it did. Returns true if the job is to wait again, and
 * false if the outcome is to end the attempt.
 */
static bool note_hand_back(struct core *core, struct job *job, const Outcome *outcome,
                           int64_t now_us)
{
    switch (outcome->end_reason) {
    case END_REASON__END_REASON_NOT_STARTED:
        return true;
    case END_REASON__END_REASON_NOT_LENT:
        VEC_PUSH(job->submission->user->exclusions,
                 (struct node_exclusion){job->run->node->id, now_us + FIRM_EXCLUSION_US, true});
        return true;
    case END_REASON__END_REASON_NO_ROOM:
        locality_note_no_disk_space(core, job, outcome->reason, now_us);
        return true;
    case END_REASON__END_REASON_NO_DIRECTORY:
        locality_note_no_directory(core, job, now_us);
        return true;
    case END_REASON__END_REASON_BAD_DIRECTORY:
        /* The submitter lacks the directory too, so the job fails once no node is left to try. */
        locality_note_no_directory(core, job, now_us);
        request_resolve(&core->requests, job->request);
        if (run_is_borrowed(job->run) ||
            fit_ever(&(struct fit_query){job->request, NULL, now_us, .user = job->submission->user},
                     false))
            return true;
        job->request->exclusions.len--;
        return false;
    default:
        return end_reason_means_never_ran(outcome->end_reason) && try_elsewhere(core, job, now_us);
    }
}

void core_outcome(struct core *core, uint32_t node_id, const Outcome *outcome, int64_t now_us)
{
    struct job *job = core_attempt(core, node_id, outcome->id);

    if (!job)
        forget_unexpected_attempt(core, cluster_node(&core->cluster, node_id), outcome->id);
    else if (note_hand_back(core, job, outcome, now_us))
        job_undo_start(core, job, now_us);
    else
        job_apply_outcome(core, job, job->run->record, outcome, now_us);
}

bool core_late_outcome(struct core *core, const JobRecord *attempt, const Outcome *outcome,
                       int64_t now_us)
{
    struct job *job = core_job(core, outcome->id->job_id);
    bool by_itself = outcome->end_reason == END_REASON__END_REASON_EXITED ||
                     outcome->end_reason == END_REASON__END_REASON_TIMED_OUT ||
                     outcome->end_reason == END_REASON__END_REASON_OUT_OF_MEMORY;

    if (!by_itself || !job || job->run || job->attempts != attempt->attempts || attempt->requeued)
        return false;
    job_apply_outcome(core, job, attempt, outcome, now_us);
    return true;
}

/* Whether the user has since started so much else that this job would break a limit of its QoS. */
static bool would_exceed_qos(struct core *core, struct job *job, const struct site *site,
                             int64_t now_us)
{
    struct fit_query query = fit_query_for_job(core, job, now_us);

    return limits_passed(&query, (struct site_qos){site, request_qos(job->request, site)},
                         (struct qos_usage){0}) != LIMIT_NONE;
}

bool core_resume_frozen(struct core *core, uint64_t job_id, const JobRecord *attempt,
                        int64_t now_us)
{
    struct job *job = core_job(core, job_id);
    const struct node *node = cluster_node(&core->cluster, attempt->node_id);
    JobRecord record = *attempt;

    if (!job || (job->phase != PHASE_WAITING && job->phase != PHASE_UNRECONCILED) ||
        job->serial != attempt->serial || attempt->state != JOB_STATE__NODE_FAIL ||
        *node->record->lost_by || !node_has_gpus_free(node, attempt, job) ||
        would_exceed_qos(core, job, node->site, now_us))
        return false;
    record.state = JOB_STATE__RUNNING;
    record.reason = record.ended_by = "";
    record.usage = NULL;
    record.ended_us = record.ran_us = 0;
    record.is_measured = record.free_of_charge = false;
    job_set_phase(core, job, PHASE_RUNNING);
    job_attach_run(core, job, &record, NEVER_US);
    loans_note_run(core, job->run);
    job->run->counted_from_us = now_us - attempt->ran_us;
    job_emit(core, job, EFFECT_SAVE);
    return true;
}

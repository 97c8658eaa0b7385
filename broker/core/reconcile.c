/*
 * After a restore from a backup, the nodes report what has happened since, in any order. A job's
 * dispatch with the highest serial is its last, since the broker had given up on all before it.
 */
#include <string.h>
#include <utlist.h>

#include "base/clock.h"
#include "broker/core/core.h"
#include "broker/core/jobs/lifecycle.h"
#include "broker/core/jobs/outcomes.h"
#include "broker/core/jobs/recall_loans.h"
#include "broker/core/model/job_index.h"
#include "broker/core/model/membership.h"
#include "proto/model/job_spec.h"

/*
 * The attempt that the backup shows as running may still be on its node, frozen, and must not
 * resume.
 */
static void abandon_run(struct core *core, struct job *job)
{
    struct node *node = job->run->node;

    if (node->reachable) {
        VEC_PUSH(node->unexpected_attempts, attempt_id_of(job->id, job->run->record));
        cluster_review_node(&core->cluster, node);
        job_emit(core, job, EFFECT_ABANDON);
    }
    job_set_phase(core, job, PHASE_WAITING);
}

static void reconcile_later_dispatch(struct core *core, struct job *job, JobRecord *started,
                                     const Outcome *outcome, int64_t now_us)
{
    bool never_ran = outcome && end_reason_means_never_ran(outcome->end_reason);

    /* A cancel of the earlier attempt applies to the later one too. */
    if (job->run && job->run->stop_cause == STOP_CANCEL) {
        started->reason = arena_strdup(&core->effects_arena, job->run->record->reason);
        started->ended_by = arena_strdup(&core->effects_arena, job->run->record->ended_by);
    }
    if (job->run)
        abandon_run(core, job);
    job->serial = started->serial;
    job->attempts = (uint8_t)(started->attempts - never_ran);
    if (!outcome) {
        job_set_phase(core, job, PHASE_RUNNING);
        job_attach_run(core, job, started, NEVER_US);
        loans_note_run(core, job->run);
    }
    if (outcome && !never_ran)
        job_apply_outcome(core, job, started, outcome, now_us);
    else if (outcome && attempt_stop_cause(started) == STOP_CANCEL)
        core_control(core, job, ACTION__ACTION_CANCEL, started->ended_by, now_us);
    else
        job_emit(core, job, EFFECT_SAVE);
}

/*
 * A node's report can charge only an account that the job's user may use, and cannot replace a time
 * limit that the user set. A node of another site can charge no more than the rules would.
 */
static Terms *checked_terms(struct core *core, const struct job *job, const struct node *node,
                            const Terms *reported)
{
    if (!reported)
        return NULL;

    Terms *terms = arena_copy(&core->effects_arena, reported, sizeof(*reported));
    const struct partition *partition = rules_partition(node->site->rules, reported->partition);
    const Resources *wanted = job->request->wanted;

    terms->account = (char *)user_account(job->submission->user, node->site, reported->account);
    terms->time_limit_s = job_time_limit_s(wanted, reported);
    if (job->request->origin && job->request->origin != node->site) {
        terms->price = partition ? MIN(reported->price, partition->price) : 0;
        terms->gpu_equivalents =
            MIN(reported->gpu_equivalents, MAX(MAX(wanted->gpus, wanted->cpus), 1));
    }
    return terms;
}

void core_reconcile(struct core *core, uint32_t node_id, const AttemptReport *report,
                    int64_t now_us)
{
    const AttemptId *id = report->id;
    const JobRecord *reported = report->record;
    const Outcome *outcome = report->outcome;
    struct job *job = core_job(core, id->job_id);
    JobRecord started = JOB_RECORD__INIT;

    if (!job || id->epoch >= core->epoch)
        return;
    started.state = JOB_STATE__RUNNING;
    started.attempts = reported->attempts;
    started.serial = id->serial;
    started.epoch = id->epoch;
    started.lease_s = reported->lease_s;
    started.node_id = node_id;
    started.gpu_model = reported->gpu_model;
    started.gpu_uuids = reported->gpu_uuids;
    started.n_gpu_uuids = reported->n_gpu_uuids;
    started.terms =
        checked_terms(core, job, cluster_node(&core->cluster, node_id), reported->terms);
    started.priority = job->priority;
    started.cpus = reported->cpus;
    started.mem_mib = reported->mem_mib;
    started.started_us = MIN(MAX(reported->started_us, job->submission->submitted_us), now_us);
    if (core_attempt(core, node_id, id)) {
        if (outcome)
            core_outcome(core, node_id, outcome, now_us);
    } else if (id->serial <= job->serial) {
        if (outcome)
            core_late_outcome(core, &started, outcome, now_us);
    } else if ((!job->run || job->run->record->epoch < core->epoch) &&
               (outcome ||
                node_has_gpus_free(cluster_node(&core->cluster, node_id), reported, job))) {
        reconcile_later_dispatch(core, job, &started, outcome, now_us);
    }
}

void core_reconcile_held(struct core *core, uint32_t node_id, AttemptId *const *held,
                         size_t held_count, int64_t now_us)
{
    const struct allocation *allocation, *next;

    /*
     * These jobs are not sent again, since one may have been started on another node after the
     * backup.
     */
    DL_FOREACH_SAFE (cluster_node(&core->cluster, node_id)->allocations, allocation, next)
        if (!run_is_listed(allocation->run, held, held_count))
            job_undo_start(core, allocation->run->job, now_us);
}

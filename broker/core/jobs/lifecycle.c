#include "broker/core/jobs/lifecycle.h"

#include <assert.h>

#include "base/clock.h"
#include "broker/core/fit/accounts.h"
#include "broker/core/fit/forecast.h"
#include "broker/core/fit/limits.h"
#include "broker/core/jobs/deadline_index.h"
#include "broker/core/jobs/dependency_sets.h"
#include "broker/core/jobs/dependency_trackers.h"
#include "broker/core/jobs/name_index.h"
#include "proto/model/codec.h"
#include "proto/model/job_spec.h"

static void drop_run(struct core *core, struct job *job)
{
    core->preemptible_runs -= job->request->wanted->preemptible;
    limits_count_run(job->run, -1);
    billing_close(job->run);
    run_destroy(job->run);
    job->run = NULL;
}

static bool is_admitted(enum phase phase)
{
    return phase == PHASE_WAITING || phase == PHASE_RUNNING;
}

/* Returns the phase of a job that is neither held nor running. */
static enum phase pending_phase(const struct core *core, const struct job *job)
{
    const struct submission *submission = job->submission;

    if (job->dependency_set)
        return PHASE_DEPENDENT;
    if (job->is_restored || (core->unreconciled_nodes && job->id < core->first_job_id))
        return PHASE_UNRECONCILED;
    if (submission->throttle &&
        submission->admitted - is_admitted(job->phase) >= submission->throttle)
        return PHASE_THROTTLED;
    return PHASE_WAITING;
}

static void count_for_throttle(struct core *core, const struct job *job, enum phase phase)
{
    struct submission *submission = job->submission;

    submission->admitted += (uint32_t)is_admitted(phase) - is_admitted(job->phase);
    if (phase == PHASE_THROTTLED)
        submission->first_throttled =
            MIN((uint32_t)submission->first_throttled, (uint32_t)(job - submission->jobs));
    if (submission->throttle && !submission->throttle_is_due)
        VEC_PUSH(core->throttles_due, submission->id);
    submission->throttle_is_due = true;
}

static bool waits_for_release(const struct job *job)
{
    return job->is_restored && job->phase != PHASE_ABSENT && job->phase != PHASE_RUNNING;
}

void job_clear_restored(struct core *core, struct job *job)
{
    core->restored_waiting -= waits_for_release(job);
    job->is_restored = false;
    if (job->phase == PHASE_UNRECONCILED)
        job_set_phase(core, job, PHASE_WAITING);
}

void job_set_phase(struct core *core, struct job *job, enum phase phase)
{
    struct submission *submission = job->submission;

    assert(phase != job->phase);
    if (phase == PHASE_WAITING)
        phase = pending_phase(core, job);
    count_for_throttle(core, job, phase);
    limits_count_pending(core, job, -1);
    queue_leave(&core->queue, job);
    if (job->run)
        drop_run(core, job);
    if (job->phase == PHASE_ABSENT) {
        submission->unfinished++;
        submission->user->unfinished++;
        core->unfinished++;
        name_index_add(core, job);
    }
    core->restored_waiting -= waits_for_release(job);
    job->phase = phase;
    core->restored_waiting += waits_for_release(job);
    queue_enter(&core->queue, job);
    limits_count_pending(core, job, 1);
    if (phase == PHASE_RUNNING || phase == PHASE_ABSENT) {
        dependency_set_detach(core, job);
        trackers_note(core, job->id, job->id + 1);
    }
    if (phase == PHASE_ABSENT && job->final_state != JOB_STATE__COMPLETED)
        trackers_note_failure(core, job);
    if (phase == PHASE_ABSENT) {
        request_release(&core->requests, job->request);
        job->request = NULL;
        submission->user->unfinished--;
        core->unfinished--;
        name_index_remove(core, job);
        if (--submission->unfinished == 0)
            VEC_PUSH(core->finished, submission);
    }
    deadline_index_note(core, job);
    core->changed = true;
}

static void review_throttle(struct core *core, struct submission *submission)
{
    /*
     * A restart admits the first tasks before it learns which ones run, so there can be too many.
     */
    for (uint32_t i = submission->job_count;
         i-- > 0 && submission->admitted > submission->throttle;)
        if (submission->jobs[i].phase == PHASE_WAITING)
            job_set_phase(core, &submission->jobs[i], PHASE_THROTTLED);
    for (; submission->admitted < submission->throttle &&
           submission->first_throttled < submission->job_count;
         submission->first_throttled++)
        if (submission->jobs[submission->first_throttled].phase == PHASE_THROTTLED)
            job_set_phase(core, &submission->jobs[submission->first_throttled], PHASE_WAITING);
    submission->throttle_is_due = false;
}

void throttles_review(struct core *core)
{
    VEC_EACH (id, core->throttles_due) {
        struct submission *submission = core_submission_from(core, *id);

        if (submission && submission->id == *id)
            review_throttle(core, submission);
    }
    core->throttles_due.len = 0;
}

void job_emit_record(struct core *core, const struct job *job, enum effect_kind kind,
                     const JobRecord *record)
{
    JobRecord *copy = codec_clone(&core->effects_arena, record);

    copy->released_epoch = job->id < core->first_job_id && !job->is_restored ? core->epoch : 0;
    VEC_PUSH(core->effects, (struct effect){
                                .kind = kind,
                                .id = job->id,
                                .submission_id = job->submission->id,
                                .user_id = job->submission->user->id,
                                .record = copy,
                            });
}

void job_emit(struct core *core, const struct job *job, enum effect_kind kind)
{
    JobRecord record = job_record(job);

    job_emit_record(core, job, kind, &record);
}

void job_attach_run(struct core *core, struct job *job, const JobRecord *record,
                    int64_t expected_end_us)
{
    uint32_t limit_s = job_time_limit_s(job->request->wanted, record->terms);
    struct node *node = cluster_node(&core->cluster, record->node_id);
    int64_t limit_us = limit_s ? record->started_us + limit_s * SECOND_US : NEVER_US;

    assert(node && job->phase == PHASE_RUNNING);
    job->run = run_create(job, node, record, limit_us, expected_end_us);
    job->run->start_is_unconfirmed = was_handed_back(record);
    core->preemptible_runs += job->request->wanted->preemptible;
    limits_count_run(job->run, 1);
    billing_open(core, job->run);
}

void job_start(struct core *core, struct job *job, const struct fit_query *query,
               const struct allocation *allocation)
{
    Terms terms = billing_terms(job, allocation);
    const struct node *node = allocation->node;
    JobRecord record = JOB_RECORD__INIT;

    record.state = JOB_STATE__RUNNING;
    record.attempts = ++job->attempts;
    record.serial = ++job->serial;
    record.epoch = core->epoch;
    /* The last attempt needs no lease, since the job will not be started elsewhere. */
    record.lease_s = job->attempts < job->max_attempts ? core->rules->lease_s : 0;
    record.node_id = node->id;
    record.cpus = (uint32_t)allocation->amount.cpus;
    record.mem_mib = (uint64_t)allocation->amount.mem_mib;
    record.terms = &terms;
    record.priority = job->priority;
    record.started_us = MAX(query->now_us, job->submission->submitted_us);
    record.gpu_uuids = ARENA_ARRAY(&core->effects_arena, char *, allocation->device_count);
    for (size_t i = 0; i < allocation->device_count; i++) {
        record.gpu_uuids[record.n_gpu_uuids++] = allocation->devices[i]->gpu->uuid;
        record.gpu_model = allocation->devices[i]->gpu->model;
    }
    job_attach_run(core, job, &record, fit_query_expected_end_us(query, allocation->group));
    job->run->delay_us = forecast_delay_us(
        query, request_candidate(job->request, allocation->group->gpu_type), node);
    job_emit(core, job, EFFECT_START);
}

void job_stop(struct core *core, struct job *job, enum stop_cause cause, const char *actor,
              const char *reason)
{
    run_mark_stopping(job->run, cause, actor, reason);
    job_emit(core, job, EFFECT_STOP);
}

void job_confirm_start(struct core *core, struct job *job)
{
    if (job->run->start_is_unconfirmed)
        job_emit(core, job, EFFECT_CONFIRM);
    job->run->start_is_unconfirmed = false;
}

void job_finish(struct core *core, struct job *job, const JobRecord *record)
{
    job->final_state = record->state;
    job_emit_record(core, job, EFFECT_END, record);
    job_set_phase(core, job, PHASE_ABSENT);
}

void job_cancel_waiting(struct core *core, struct job *job, const char *cause, int64_t now_us)
{
    JobRecord record = job_record(job);

    record.state = JOB_STATE__CANCELLED;
    record.held = false;
    record.reason =
        arena_printf(&core->effects_arena, "cancelled by the broker, because %s", cause);
    record.ended_by = "the broker";
    record.ended_us = MAX(now_us, job->submission->submitted_us);
    job_finish(core, job, &record);
}

void node_mark_reconciled(struct core *core, struct node *node)
{
    if (!node->unreconciled)
        return;
    node->unreconciled = false;
    if (--core->unreconciled_nodes)
        return;
    TREE_EACH (submission, &core->submissions, struct submission, in_core)
        for (uint32_t i = 0; i < submission->job_count; i++)
            if (submission->jobs[i].phase == PHASE_UNRECONCILED)
                job_set_phase(core, &submission->jobs[i], PHASE_WAITING);
}

void job_set_priority(struct core *core, struct job *job, int32_t priority)
{
    if (priority == job->priority)
        return;
    queue_leave(&core->queue, job);
    job->priority = priority;
    queue_enter(&core->queue, job);
    core->changed = true;
}

#include "broker/core/jobs/outcomes.h"

#include "base/clock.h"
#include "base/text.h"
#include "broker/core/jobs/lifecycle.h"
#include "broker/core/model/measured_time.h"
#include "broker/core/model/run_times.h"
#include "broker/core/queue/fair_share.h"
#include "broker/core/queue/queue.h"
#include "proto/model/cost.h"
#include "proto/model/job_spec.h"
#include "proto/model/log_part.h"

/*
 * Fair share has counted all the time since the dispatch, so this gives back the time in which the
 * job did not run.
 */
static void correct_fair_share(struct core *core, const struct run *run, int64_t ran_us,
                               int64_t now_us)
{
    int64_t excess_us = now_us - run->counted_from_us - ran_us;

    if (excess_us > 0)
        usage_give_back(core->rules, run->job, excess_us, now_us);
}

void job_undo_start(struct core *core, struct job *job, int64_t now_us)
{
    JobRecord record = JOB_RECORD__INIT;

    if (!job->max_attempts) {
        job_end_without_outcome(
            core, job, "the broker",
            "it never started, and is newer than the backup that the broker was "
            "restored from; submit it again",
            now_us);
        return;
    }
    correct_fair_share(core, job->run, 0, now_us);
    record.attempts = --job->attempts;
    record.serial = job->serial;
    record.reason = job->run->record->reason;
    record.ended_by = job->run->record->ended_by;
    if (job->run->stop_cause == STOP_CANCEL) {
        record.state = JOB_STATE__CANCELLED;
        record.ended_us = now_us;
        job_finish(core, job, &record);
        return;
    }
    job_set_phase(core, job, PHASE_WAITING);
    job_emit(core, job, EFFECT_SAVE);
}

static JobState final_state(const Outcome *outcome)
{
    switch (outcome->end_reason) {
    case END_REASON__END_REASON_EXITED:
        return outcome->exit_code == 0 ? JOB_STATE__COMPLETED : JOB_STATE__FAILED;
    case END_REASON__END_REASON_PREEMPTED:
        return JOB_STATE__PREEMPTED;
    case END_REASON__END_REASON_STOPPED:
        return JOB_STATE__CANCELLED;
    case END_REASON__END_REASON_TIMED_OUT:
        return JOB_STATE__TIMEOUT;
    case END_REASON__END_REASON_OUT_OF_MEMORY:
        return JOB_STATE__OUT_OF_MEMORY;
    case END_REASON__END_REASON_LAUNCH_FAILED:
    case END_REASON__END_REASON_UNMAPPED:
    case END_REASON__END_REASON_BAD_DIRECTORY:
        return JOB_STATE__FAILED;
    default:
        return JOB_STATE__NODE_FAIL;
    }
}

/* A replica is also restarted after a crash, unless its program could not be run at all. */
static bool is_to_run_again(const struct job *job, const JobRecord *record)
{
    bool has_died = record->state == JOB_STATE__OUT_OF_MEMORY ||
                    (record->state == JOB_STATE__FAILED && record->exited &&
                     record->exit_code != EXIT_CANNOT_RUN && record->exit_code != EXIT_NOT_FOUND);
    bool is_cancelled = job->run && job->run->stop_cause == STOP_CANCEL;

    return record->requeued ||
           (job->attempts < job->max_attempts &&
            (record->state == JOB_STATE__NODE_FAIL || record->state == JOB_STATE__PREEMPTED ||
             (job->is_replica && has_died && !is_cancelled)));
}

/* `record` is the final record of the attempt. */
static void end_or_requeue(struct core *core, struct job *job, const JobRecord *record,
                           int64_t now_us)
{
    int64_t ran_us = attempt_ran_us(record, NEVER_US);

    if (job->run) {
        job_confirm_start(core, job);
        correct_fair_share(core, job->run, ran_us, now_us);
    }
    if (!is_to_run_again(job, record)) {
        queue_note_end(&core->queue, job, ran_us, next_stamp_us(core, now_us));
        job_finish(core, job, record);
        return;
    }
    job_emit_record(core, job, EFFECT_REQUEUE, record);
    if (job->run)
        job_set_phase(core, job, PHASE_WAITING);
    job_emit(core, job, EFFECT_SAVE);
}

/*
 * If the broker was stopping the attempt, this gives the record the broker's cause. An attempt that
 * ended by itself first keeps its own state, unless it was being requeued.
 */
static void apply_stop_cause(JobRecord *record, const JobRecord *started)
{
    enum stop_cause cause = attempt_stop_cause(started);

    record->free_of_charge = record->state == JOB_STATE__NODE_FAIL;
    if (cause == STOP_NONE ||
        (cause != STOP_REQUEUE && record->state != JOB_STATE__NODE_FAIL &&
         record->state != JOB_STATE__CANCELLED && record->state != JOB_STATE__PREEMPTED))
        return;
    record->reason_logged &= text_starts_with(record->reason, started->reason);
    if (!record->reason_logged)
        record->reason = started->reason;
    record->state = cause == STOP_CANCEL ? JOB_STATE__CANCELLED : JOB_STATE__PREEMPTED;
    record->ended_by = started->ended_by;
}

void job_apply_outcome(struct core *core, struct job *job, const JobRecord *started,
                       const Outcome *outcome, int64_t now_us)
{
    const struct node *node = cluster_node(&core->cluster, started->node_id);
    uint64_t log_bytes[STREAM_COUNT] = {0};
    JobRecord record = *started;

    for (size_t i = 0; i < MIN(outcome->n_tails, STREAM_COUNT); i++)
        log_bytes[i] = outcome->tails[i]->offset + log_part_size(outcome->tails[i]);
    record.log_bytes = log_bytes;
    record.n_log_bytes = STREAM_COUNT;
    record.state = final_state(outcome);
    record.exited = outcome->exited;
    record.exit_code = outcome->exit_code;
    record.reason = outcome->reason;
    record.reason_logged = outcome->reason_logged;
    record.ended_by = outcome->end_reason == END_REASON__END_REASON_EXITED
                          ? ""
                          : arena_printf(&core->effects_arena, "node %s", node->name);
    record.usage = outcome->usage;
    record.receipt = outcome->receipt;
    record.ending = outcome->ending;
    record.has_outputs = outcome->has_outputs;
    measured_time_take_outcome(&record, outcome, now_us);
    apply_stop_cause(&record, started);
    /* A later attempt may have resumed from a checkpoint, so its time is no guide. */
    if (record.state == JOB_STATE__COMPLETED && record.attempts == 1)
        run_times_note(core, job, gpu_model_of(record.gpu_model).words,
                       attempt_ran_us(&record, NEVER_US), now_us);
    end_or_requeue(core, job, &record, now_us);
}

void job_end_without_outcome(struct core *core, struct job *job, const char *actor,
                             const char *reason, int64_t now_us)
{
    JobRecord started = job_record(job), record = started;

    record.state = JOB_STATE__NODE_FAIL;
    record.reason = (char *)reason;
    record.ended_by = (char *)actor;
    record.ended_us = MAX(now_us, record.started_us);
    record.is_measured = true;
    record.ran_us = job->run->ran_us;
    apply_stop_cause(&record, &started);
    end_or_requeue(core, job, &record, now_us);
}

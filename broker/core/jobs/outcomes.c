/* How an attempt ends, and what that means for its job. */

#include "base/clock.h"
#include "base/text.h"
#include "broker/core/fit/lending.h"
#include "broker/core/fit/limits.h"
#include "broker/core/fit/locality.h"
#include "broker/core/jobs/lifecycle.h"
#include "broker/core/model/measured_time.h"
#include "broker/core/model/run_times.h"
#include "proto/model/cost.h"
#include "proto/model/job_spec.h"

/* After this, a node that had no account for a user is tried again. */
#define EXCLUSION_US (300 * SECOND_US)
/* The same for one whose clock says that it is not lent. */
#define FIRM_EXCLUSION_US (30 * SECOND_US)

struct job *core_attempt(const struct core *core, uint32_t node_id, const AttemptId *id)
{
    struct job *job = core_job(core, id->job_id);

    if (!job || !job->run || job->run->node->id != node_id)
        return NULL;

    AttemptId own = attempt_id_of(job->id, job->run->record);

    return attempt_id_equal(&own, id) ? job : NULL;
}

void job_take_back(struct core *core, struct job *job, int64_t now_us)
{
    JobRecord record = JOB_RECORD__INIT;

    if (!job->max_attempts) {
        job_write_off(core, job, "the broker",
                      "it never started, and is newer than the backup that the broker was "
                      "restored from; submit it again",
                      now_us);
        return;
    }
    measured_time_correct_share(core, job->run, 0, now_us);
    record.attempts = --job->attempts;
    record.serial = job->serial;
    record.reason = job->run->record->reason;
    record.ended_by = job->run->record->ended_by;
    if (run_is_cancelled(job->run)) {
        record.state = JOB_STATE__CANCELLED;
        record.ended_us = now_us;
        job_finish(core, job, &record);
        return;
    }
    job_set_phase(core, job, PHASE_WAITING);
    job_emit(core, job, EFFECT_SAVE);
}

/* Bars the job's node for its user, unless no other node could hold the job. */
static bool try_elsewhere(struct core *core, struct job *job, int64_t now_us)
{
    struct user *user = job->submission->user;

    VEC_PUSH(user->exclusions, (struct node_exclusion){job->run->node->id, now_us + EXCLUSION_US});
    request_resolve(&core->requests, job->request);

    bool elsewhere = fit_ever(&(struct fit_query){job->request, user, now_us, .user = user}, false);

    user->exclusions.len -= !elsewhere;
    return elsewhere;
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

static bool is_to_run_again(const struct job *job, const JobRecord *record)
{
    bool has_died = record->state == JOB_STATE__OUT_OF_MEMORY ||
                    (record->state == JOB_STATE__FAILED && record->exited &&
                     record->exit_code != EXIT_CANNOT_RUN && record->exit_code != EXIT_NOT_FOUND);
    bool is_cancelled = job->run && run_is_cancelled(job->run);

    return record->requeued ||
           (job->attempts < job->max_attempts &&
            (record->state == JOB_STATE__NODE_FAIL || record->state == JOB_STATE__PREEMPTED ||
             (job->is_replica && has_died && !is_cancelled)));
}

/* `record` is the attempt's last. */
static void end_or_requeue(struct core *core, struct job *job, const JobRecord *record,
                           int64_t now_us)
{
    int64_t billed_us = cost_time_us(record, NEVER_US);

    if (job->run) {
        job_confirm_start(core, job);
        measured_time_correct_share(core, job->run, billed_us, now_us);
    }
    if (!is_to_run_again(job, record)) {
        queue_note_end(&core->queue, job, billed_us, core_stamp(core, now_us));
        job_finish(core, job, record);
        return;
    }
    job_emit_record(core, job, EFFECT_REQUEUE, record);
    if (job->run)
        job_set_phase(core, job, PHASE_WAITING);
    job_emit(core, job, EFFECT_SAVE);
}

/* Whatever else ended it, a job that the broker was stopping ends for that cause. */
static void prefer_stop(JobRecord *record, const JobRecord *started)
{
    record->free_of_charge = record->state == JOB_STATE__NODE_FAIL;
    if (started->state != JOB_STATE__RUNNING || !*started->reason ||
        (!started->requeued && record->state != JOB_STATE__NODE_FAIL &&
         record->state != JOB_STATE__CANCELLED && record->state != JOB_STATE__PREEMPTED))
        return;
    record->reason_logged &= text_starts_with(record->reason, started->reason);
    if (!record->reason_logged)
        record->reason = started->reason;
    record->state = started->preempted ? JOB_STATE__PREEMPTED : JOB_STATE__CANCELLED;
    record->ended_by = started->ended_by;
}

void job_conclude(struct core *core, struct job *job, const JobRecord *started,
                  const Outcome *outcome, int64_t now_us)
{
    const struct node *node = cluster_node(&core->cluster, started->node_id);
    uint64_t log_bytes[STREAM_COUNT] = {0};
    JobRecord record = *started;

    for (size_t i = 0; i < MIN(outcome->n_tails, STREAM_COUNT); i++)
        log_bytes[i] = outcome->tails[i]->offset + outcome->tails[i]->data.len;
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
    record.has_outputs = outcome->has_outputs;
    measured_time_take_outcome(&record, outcome, now_us);
    prefer_stop(&record, started);
    /* A later attempt may have gone on from a checkpoint. */
    if (record.state == JOB_STATE__COMPLETED && record.attempts == 1)
        run_times_note(core, job, gpu_model_of(record.gpu_model).words,
                       cost_time_us(&record, NEVER_US), now_us);
    end_or_requeue(core, job, &record, now_us);
}

void job_write_off(struct core *core, struct job *job, const char *actor, const char *reason,
                   int64_t now_us)
{
    JobRecord started = job_record(job), record = started;

    record.state = JOB_STATE__NODE_FAIL;
    record.reason = (char *)reason;
    record.ended_by = (char *)actor;
    record.ended_us = MAX(now_us, record.started_us);
    record.is_measured = true;
    record.ran_us = job->run->ran_us;
    prefer_stop(&record, &started);
    end_or_requeue(core, job, &record, now_us);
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

/* Returns whether the job is to wait for another place, or for this one to change. */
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
        locality_note_no_room(core, job, outcome->reason, now_us);
        return true;
    case END_REASON__END_REASON_NO_DIRECTORY:
        locality_note_no_directory(core, job, now_us);
        return true;
    case END_REASON__END_REASON_BAD_DIRECTORY:
        /* A path that its user lacks too is likely a slip, once no node is left to try. */
        locality_note_no_directory(core, job, now_us);
        request_resolve(&core->requests, job->request);
        if (run_is_borrowed(job->run) ||
            fit_ever(&(struct fit_query){job->request, NULL, now_us, .user = job->submission->user},
                     false))
            return true;
        job->request->absences.len--;
        return false;
    default:
        return ending_hands_back(outcome->end_reason) && try_elsewhere(core, job, now_us);
    }
}

void core_outcome(struct core *core, uint32_t node_id, const Outcome *outcome, int64_t now_us)
{
    struct job *job = core_attempt(core, node_id, outcome->id);

    if (!job)
        forget_unexpected_attempt(core, cluster_node(&core->cluster, node_id), outcome->id);
    else if (note_hand_back(core, job, outcome, now_us))
        job_take_back(core, job, now_us);
    else
        job_conclude(core, job, job->run->record, outcome, now_us);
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
    job_conclude(core, job, attempt, outcome, now_us);
    return true;
}

/* Whether its user has since started so much else that it would break a limit of its QoS. */
static bool has_lost_its_quota(struct core *core, struct job *job, int64_t now_us)
{
    struct fit_query query = limits_query(core, job, now_us);
    enum limit limit = limits_binding(&query);

    return limit == LIMIT_RUNNING_JOBS || limit == LIMIT_GPUS;
}

bool core_take_up_frozen(struct core *core, uint64_t job_id, const JobRecord *attempt,
                         int64_t now_us)
{
    struct job *job = core_job(core, job_id);
    const struct node *node = cluster_node(&core->cluster, attempt->node_id);
    JobRecord record = *attempt;

    if (!job || (job->phase != PHASE_WAITING && job->phase != PHASE_UNRECONCILED) ||
        job->serial != attempt->serial || attempt->state != JOB_STATE__NODE_FAIL ||
        *node->record->lost_by || !node_has_gpus_free(node, attempt, job) ||
        has_lost_its_quota(core, job, now_us))
        return false;
    record.state = JOB_STATE__RUNNING;
    record.reason = record.ended_by = "";
    record.usage = NULL;
    record.ended_us = record.ran_us = 0;
    record.is_measured = record.free_of_charge = false;
    job_set_phase(core, job, PHASE_RUNNING);
    job_attach_run(core, job, &record, NEVER_US);
    job->run->counted_from_us = now_us - attempt->ran_us;
    job_emit(core, job, EFFECT_SAVE);
    return true;
}

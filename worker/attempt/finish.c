#include "worker/attempt/finish.h"

#include <inttypes.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "proto/model/cost.h"
#include "proto/model/job_spec.h"
#include "worker/attempt/stage_request.h"

#define KILL_AGAIN_US (100 * MILLISECOND_US)

/* Returns END_REASON_NONE for a phase in which the supervisor has not recorded an end. */
static EndReason end_reason_of(uint32_t phase)
{
    static const EndReason reasons[] = {
        [STATUS_EXITED] = END_REASON__END_REASON_EXITED,
        [STATUS_STOPPED] = END_REASON__END_REASON_STOPPED,
        [STATUS_TIMED_OUT] = END_REASON__END_REASON_TIMED_OUT,
        [STATUS_LAUNCH_FAILED] = END_REASON__END_REASON_LAUNCH_FAILED,
        [STATUS_INTERRUPTED] = END_REASON__END_REASON_LOST,
        [STATUS_OUT_OF_MEMORY] = END_REASON__END_REASON_OUT_OF_MEMORY,
        [STATUS_NOT_STARTED] = END_REASON__END_REASON_NOT_STARTED,
        [STATUS_PREEMPTED] = END_REASON__END_REASON_PREEMPTED,
        [STATUS_NO_ROOM] = END_REASON__END_REASON_NO_ROOM,
        [STATUS_NO_DIRECTORY] = END_REASON__END_REASON_NO_DIRECTORY,
        [STATUS_BAD_DIRECTORY] = END_REASON__END_REASON_BAD_DIRECTORY};

    return phase < ARRAY_LEN(reasons) ? reasons[phase] : END_REASON__END_REASON_NONE;
}

/* Sets the end reason of an attempt whose supervisor is gone and has recorded none. */
static void infer_end_reason(struct worker *worker, struct attempt *attempt,
                             const struct status_report *status, enum result_age age)
{
    if (age == RESULT_PREDATES_BOOT) {
        attempt_set_end_reason(attempt, END_REASON__END_REASON_LOST, "node %s restarted",
                               worker_node_name(worker));
        attempt->ended_us = -1;
    } else if (status->phase != STATUS_NONE) {
        attempt->ran_us = attempt_run_time_us(attempt);
        attempt_set_end_reason(attempt, END_REASON__END_REASON_LOST,
                               "its supervisor on node %s was killed", worker_node_name(worker));
    } else if (attempt->supervisor && !attempt->supervisor->adopted) {
        attempt_set_end_reason(attempt, END_REASON__END_REASON_NOT_STARTED,
                               "a supervisor ended before it started its job; if gpool was "
                               "upgraded, restart the worker");
        health_note_launch_fault(&worker->health, attempt->reason);
    } else {
        attempt_set_end_reason(attempt, END_REASON__END_REASON_NOT_STARTED,
                               "the worker stopped before starting it");
    }
}

void finish_read_status(struct worker *worker, struct attempt *attempt, enum result_age age)
{
    const JobRecord *allocation = attempt_allocation(attempt);
    const struct supervisor *supervisor = attempt->supervisor;
    struct status_report status =
        supervisor ? supervisor_report(supervisor) : (struct status_report){0};

    attempt_sample_usage(attempt);
    for (size_t i = 0; i < allocation->n_gpu_uuids; i++)
        gpus_note_vacated(&worker->gpus, allocation->gpu_uuids[i]);
    attempt->may_have_orphans =
        age != RESULT_PREDATES_BOOT && (status.has_orphans || status.phase == STATUS_STARTED);
    /* If the result is older, the kernel may have given this id to an unrelated process group. */
    attempt->process_group = age == RESULT_IS_FRESH ? status.job_pid : 0;
    attempt->has_log = status.has_log || attempt->may_have_orphans || age == RESULT_PREDATES_BOOT;
    attempt->ran_us = status.ran_us;
    attempt->frozen_us = status.phase == STATUS_NONE ? 0 : supervisor->status->frozen_us;
    if (!end_reason_of(status.phase)) {
        infer_end_reason(worker, attempt, &status, age);
        return;
    }
    attempt_set_end_reason(attempt, end_reason_of(status.phase), "%s", status.reason);
    attempt->exit_code = status.exit_code;
    attempt->ended_us = age == RESULT_PREDATES_BOOT ? -1 : status.ended_us;
    attempt->reason_logged = status.reason_logged;
    /* Everyone sees a node's fault, and bubblewrap's message may name the job's folders. */
    if (status.phase == STATUS_NOT_STARTED && age == RESULT_IS_FRESH)
        health_note_launch_fault(&worker->health,
                                 text_starts_with(status.reason, SANDBOX_CANNOT_BE_MADE)
                                     ? SANDBOX_CANNOT_BE_MADE "; see the worker's log"
                                     : status.reason);
    /* A job usually fails on a dead GPU before the next regular round would find the fault. */
    if (status.phase == STATUS_EXITED && status.exit_code && worker->gpus.uses_driver &&
        allocation->n_gpu_uuids)
        attempt->gpus.awaited_round = gpus_request_round(&worker->gpus, true);
    else
        attempt->gpus.awaited_round = 0;
}

enum attempt_event finish_clean_up(struct worker *worker, struct attempt *attempt,
                                   int64_t *retry_us)
{
    if (attempt->may_have_orphans) {
        struct run_mark mark = attempt_mark(worker, attempt);

        attempt->may_have_orphans =
            orphans_kill(supervisor_cgroup(attempt->supervisor), &mark, attempt->process_group);
        attempt->process_group = 0;
    }
    if (attempt->may_have_orphans) {
        *retry_us = MIN(*retry_us, clock_steady_us() + KILL_AGAIN_US);
        return EVENT_NONE;
    }
    return attempt->gpus.awaited_round > worker->gpus.rounds_answered ? EVENT_NONE : EVENT_ENDED;
}

/* Writes the end reason to the job's log and output file when the supervisor could not. */
static void log_end_reason(struct worker *worker, struct attempt *attempt)
{
    const AttemptRecord *record = attempt->record;
    const char *line = arena_printf(&attempt->arena, "gpool: job %" PRIu64 ": %s\n",
                                    attempt->id.job_id, attempt->reason);

    if (!record || !record->note_path.len)
        return;

    enum note_result result =
        logs_add_note(&worker->logs, log_name_of(record), (int)record->note_stream, line);

    attempt->reason_logged = result != NOTE_FAILED;
    attempt->has_log |= attempt->reason_logged;
    if (result != NOTE_WAS_THERE)
        supervisors_add_note(&worker->supervisors, record->uid,
                             blob_text(&attempt->arena, record->note_path), line);
}

/* A receipt is the node's signed statement of what a job from another site has used. */
static Signed *sign_receipt(const struct worker *worker, struct attempt *attempt)
{
    const AttemptReport *job = attempt->record->attempt_report;
    JobRecord measured = *job->record;
    Terms terms = measured.terms ? *measured.terms : (Terms)TERMS__INIT;
    Receipt receipt = RECEIPT__INIT;

    /* The broker's terms cannot bill for less than the time and the GPUs that the job has had. */
    terms.time_limit_s = job_time_limit_s(job->resources, measured.terms);
    terms.gpu_equivalents = MAX(terms.gpu_equivalents, (uint32_t)measured.n_gpu_uuids);
    measured.terms = &terms;
    measured.is_measured = true;
    measured.ran_us = attempt->ran_us;
    receipt.id = &attempt->id;
    receipt.request_id = job->request_id;
    receipt.user = attempt->record->user;
    receipt.user_site = attempt->record->borrower;
    receipt.gpus = (uint32_t)job->record->n_gpu_uuids;
    receipt.gpu_model = job->record->gpu_model;
    receipt.cpus = job->record->cpus;
    receipt.ran_us = attempt_ran_us(&measured, NEVER_US);
    receipt.terms = &terms;
    receipt.free_of_charge = attempt->end_reason == END_REASON__END_REASON_LOST;
    receipt.broker_key = worker->member.membership->grid->broker_key;
    attempt_store_number_receipt(worker->attempt_store, attempt->record,
                                 key_blob(worker->member.keys.public), receipt.broker_key);
    receipt.number = attempt->record->receipt_number;
    return signed_make(&attempt->arena, &worker->member.keys, PURPOSE_RECEIPT, &receipt);
}

void finish_attempt(struct worker *worker, struct attempt *attempt)
{
    const AttemptRecord *record = attempt->record;

    attempt->report_is_due = true;
    if (!attempt->ended_us)
        attempt->ended_us = clock_steady_us();
    if (record)
        cores_mark(&worker->cores, record->cores, record->n_cores, false);
    if (record && record->is_staged)
        staging_cancel_inputs(&worker->staging, &attempt->id);
    if (record && attempt->supervisor && !end_reason_means_never_ran(attempt->end_reason)) {
        attempt->has_outputs = record->names_outputs && stage_request_exists(worker, &attempt->id);
        attempt->receipt = *record->borrower ? sign_receipt(worker, attempt) : NULL;
    }
    if (attempt->end_reason == END_REASON__END_REASON_LOST && !attempt->reason_logged)
        log_end_reason(worker, attempt);
    if (attempt->end_reason != END_REASON__END_REASON_EXITED)
        log_line("job %" PRIu64 "%s: %s", attempt->id.job_id,
                 attempt->end_reason == END_REASON__END_REASON_NOT_STARTED
                     ? " goes back to the queue"
                     : "",
                 attempt->reason);
    logs_drop_followers(&worker->logs, attempt->id.job_id);
}

/* How an attempt has ended, and what must be over before the broker may hear of it. */
#include <inttypes.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "proto/model/cost.h"
#include "worker/attempt/attempt.h"
#include "worker/attempt/health.h"
#include "worker/attempt/stage_request.h"

#define KILL_AGAIN_US (100 * MILLISECOND_US)

static const char *node_name(const struct worker *worker)
{
    return worker->member.identity.holder->name;
}

struct run_mark attempt_mark(const struct worker *worker, const struct attempt *attempt)
{
    struct run_mark mark;

    snprintf(mark.text, sizeof(mark.text), "GPOOL_RUN=%s-%" PRIu64 "-%" PRIu64 "-%u",
             key_fingerprint(worker->member.keys.public).text, attempt->id.epoch,
             attempt->id.job_id, attempt->id.serial);
    return mark;
}

void attempt_explain(struct attempt *attempt, EndReason end_reason, const char *format, ...)
{
    struct error reason;

    FORMAT_INTO(reason.text, format);
    text_repair(reason.text);
    attempt->end_reason = end_reason;
    attempt->reason = arena_strdup(&attempt->arena, reason.text);
    attempt->reason_logged = false;
}

/* Its supervisor could not, being gone or not knowing. */
static void log_reason(struct worker *worker, struct attempt *attempt)
{
    const AttemptRecord *record = attempt->record;
    const char *line = arena_printf(&attempt->arena, "gpool: job %" PRIu64 ": %s\n",
                                    attempt->id.job_id, attempt->reason);

    if (!record || !record->note_path.len)
        return;

    enum log_noting noting =
        logs_add_note(&worker->logs, &attempt->id, (int)record->note_stream, line);

    attempt->reason_logged = noting != NOTE_FAILED;
    attempt->has_log |= attempt->reason_logged;
    if (noting != NOTE_WAS_THERE)
        supervisors_add_note(&worker->supervisors, record->uid,
                             blob_text(&attempt->arena, record->note_path), line);
}

static Signed *sign_receipt(const struct worker *worker, struct attempt *attempt)
{
    const AttemptReport *job = attempt->record->attempt_report;
    JobRecord measured = *job->record;
    Receipt receipt = RECEIPT__INIT;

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
    return signed_make(&attempt->arena, &worker->member.keys, PURPOSE_RECEIPT, &receipt);
}

void attempt_end(struct worker *worker, struct attempt *attempt)
{
    if (attempt_step(&attempt->state, EVENT_ENDED) != DO_REPORT)
        return;
    attempt->report_is_due = true;
    if (!attempt->ended_us)
        attempt->ended_us = clock_steady_us();
    if (attempt->record)
        cores_mark(&worker->cores, attempt->record->cores, attempt->record->n_cores, false);
    if (attempt->record && attempt->record->is_staged)
        stages_call_off(worker, &attempt->id);
    if (attempt->record && attempt->supervisor && !ending_hands_back(attempt->end_reason)) {
        attempt->has_outputs =
            attempt->record->names_outputs && stage_request_exists(worker, &attempt->id);
        attempt->receipt = *attempt->record->borrower ? sign_receipt(worker, attempt) : NULL;
    }
    if (attempt->end_reason == END_REASON__END_REASON_LOST && !attempt->reason_logged)
        log_reason(worker, attempt);
    if (attempt->end_reason != END_REASON__END_REASON_EXITED)
        log_line("job %" PRIu64 "%s: %s", attempt->id.job_id,
                 attempt->end_reason == END_REASON__END_REASON_NOT_STARTED
                     ? " goes back to the queue"
                     : "",
                 attempt->reason);
    logs_drop_followers(&worker->logs, attempt->id.job_id);
}

void attempt_sample(struct attempt *attempt)
{
    if (!attempt->supervisor)
        return;

    struct status_usage used = supervisor_usage(attempt->supervisor);
    const struct status_gpu_use *gpus = &attempt->supervisor->status->gpu_use;

    attempt->usage.cpu_us = used.cpu_us;
    attempt->usage.mem_mib = used.mem_mib;
    attempt->usage.peak_mem_mib = used.peak_mem_mib;
    if (gpus->memory_samples)
        attempt->usage.peak_gpu_mem_mib = gpus->peak_mib;
    if (gpus->percent_samples)
        attempt->usage.mean_gpu_percent = gpus->percent_sum / gpus->percent_samples;
}

static int64_t freeze_time_us(const struct attempt *attempt)
{
    return lease_freeze_us(attempt->supervisor->status->control.contact_us,
                           attempt->record->attempt_report->record->lease_s);
}

bool attempt_is_frozen(const struct attempt *attempt)
{
    return clock_steady_us() >= freeze_time_us(attempt);
}

/* The report says how long the job had run when it was last written. */
int64_t attempt_run_time_us(const struct attempt *attempt)
{
    struct status_report report = supervisor_report(attempt->supervisor);
    int64_t since_us = MIN(clock_steady_us(), freeze_time_us(attempt)) - report.ended_us;

    return report.ran_us +
           (report.phase == STATUS_STARTED && report.job_pid ? MAX(since_us, 0) : 0);
}

static void explain_silence(struct worker *worker, struct attempt *attempt,
                            const struct status_report *status, enum news_age age)
{
    if (age == BEFORE_REBOOT) {
        attempt_explain(attempt, END_REASON__END_REASON_LOST, "node %s restarted",
                        node_name(worker));
        attempt->ended_us = -1;
    } else if (status->phase != STATUS_NONE) {
        attempt->ran_us = attempt_run_time_us(attempt);
        attempt_explain(attempt, END_REASON__END_REASON_LOST,
                        "its supervisor on node %s was killed", node_name(worker));
    } else if (attempt->supervisor && !attempt->supervisor->adopted) {
        attempt_explain(attempt, END_REASON__END_REASON_NOT_STARTED,
                        "a supervisor ended before it started its job; if gpool was upgraded, "
                        "restart the worker");
        health_note_launch_fault(worker, attempt->reason);
    } else {
        attempt_explain(attempt, END_REASON__END_REASON_NOT_STARTED,
                        "the worker stopped before starting it");
    }
}

void attempt_take_report(struct worker *worker, struct attempt *attempt, enum news_age age)
{
    static const EndReason endings[] = {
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
    const JobRecord *start = attempt->record->attempt_report->record;
    const struct supervisor *supervisor = attempt->supervisor;
    struct status_report status =
        supervisor ? supervisor_report(supervisor) : (struct status_report){0};

    if (attempt_step(&attempt->state, EVENT_SUPERVISOR_DONE) == DO_NOTHING)
        return;
    attempt_sample(attempt);
    for (size_t i = 0; i < start->n_gpu_uuids; i++)
        gpus_note_vacated(&worker->gpus, start->gpu_uuids[i]);
    attempt->may_have_orphans =
        age != BEFORE_REBOOT && (status.has_orphans || status.phase == STATUS_STARTED);
    /* Later than this, the number could be another group's. */
    attempt->process_group = age == JUST_NOW ? status.job_pid : 0;
    attempt->has_log = status.has_log || attempt->may_have_orphans || age == BEFORE_REBOOT;
    attempt->ran_us = status.ran_us;
    attempt->frozen_us = status.phase == STATUS_NONE ? 0 : supervisor->status->frozen_us;
    if (status.phase >= ARRAY_LEN(endings) || !endings[status.phase]) {
        explain_silence(worker, attempt, &status, age);
        return;
    }
    attempt_explain(attempt, endings[status.phase], "%s", status.reason);
    attempt->exit_code = status.exit_code;
    attempt->ended_us = age == BEFORE_REBOOT ? -1 : status.ended_us;
    attempt->reason_logged = status.reason_logged;
    if (status.phase == STATUS_NOT_STARTED && age == JUST_NOW)
        health_note_launch_fault(worker, status.reason);
    /* A job mostly notices a dead card before the next regular round would. */
    if (status.phase == STATUS_EXITED && status.exit_code && worker->gpus.uses_driver &&
        start->n_gpu_uuids)
        attempt->gpus.round = gpus_want_round(&worker->gpus, true);
    else
        attempt->gpus.round = 0;
}

int64_t attempt_clear(struct worker *worker, struct attempt *attempt)
{
    if (attempt->may_have_orphans) {
        struct run_mark mark = attempt_mark(worker, attempt);

        attempt->may_have_orphans =
            orphans_kill(supervisor_cgroup(attempt->supervisor), &mark, attempt->process_group);
        attempt->process_group = 0;
    }
    if (attempt->may_have_orphans)
        return clock_steady_us() + KILL_AGAIN_US;
    if (attempt->gpus.round > worker->gpus.rounds_answered)
        return NEVER_US;
    attempt_end(worker, attempt);
    return NEVER_US;
}

Outcome *attempt_outcome(struct worker *worker, struct arena *arena, const struct attempt *attempt)
{
    ARENA_NEW(arena, Outcome, outcome, OUTCOME__INIT);

    outcome->id = (AttemptId *)&attempt->id;
    outcome->end_reason = attempt->end_reason;
    outcome->exited = attempt->exit_code >= 0;
    outcome->exit_code = (uint32_t)MAX(attempt->exit_code, 0);
    outcome->reason = attempt->reason;
    outcome->reason_logged = attempt->reason_logged;
    outcome->age_us = attempt->ended_us < 0 ? -1 : clock_steady_us() - attempt->ended_us;
    outcome->ran_us = attempt->ran_us;
    outcome->frozen_us = attempt->frozen_us;
    if (worker && worker->broker_clock_us && attempt->ended_us > 0)
        outcome->ended_us = attempt->ended_us + worker->broker_clock_us;
    outcome->receipt = attempt->receipt;
    outcome->has_outputs = attempt->has_outputs;
    outcome->usage = arena_copy(arena, &attempt->usage, sizeof(Usage));
    outcome->usage->mem_mib = outcome->usage->gpu_mem_mib = outcome->usage->gpu_percent = -1;
    if (attempt->has_log && worker) {
        outcome->n_tails = STREAM_COUNT;
        outcome->tails = logs_tails(&worker->logs, arena, &attempt->id);
    }
    return outcome;
}

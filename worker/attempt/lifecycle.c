#include "worker/attempt/lifecycle.h"

#include <string.h>
#include <utlist.h>

#include "base/clock.h"
#include "worker/attempt/accept.h"
#include "worker/attempt/finish.h"
#include "worker/attempt/gpu_checks.h"
#include "worker/attempt/outcomes.h"
#include "worker/attempt/table.h"

/* Applies the event that a step's module returned. Any step can fail, and return EVENT_ENDED. */
static void advance(struct worker *worker, struct attempt *attempt, enum attempt_event event)
{
    enum attempt_action action = attempt_step(&attempt->state, event);

    if (action == DO_CHECK_GPUS)
        action = attempt_step(&attempt->state, gpu_checks_begin(worker, attempt));
    if (action == DO_FINISH)
        finish_attempt(worker, attempt);
}

/* Step 1: the broker assigns a job, and the worker verifies it and adds it to the attempt store. */
void attempts_assign(struct worker *worker, const Assignment *assignment)
{
    /* After a reconnection, the broker may repeat an assignment. */
    if (!assignment->id || !assignment->id->job_id || attempts_find(worker, assignment->id))
        return;

    struct attempt *attempt = attempts_add(worker, assignment->id, ATTEMPT_STAGING);

    advance(worker, attempt, accept_assignment(worker, attempt, assignment));
}

/* Step 2: a stager fetches the job's files. A job without files skips this. */
void attempts_poll_staging(struct worker *worker)
{
    struct attempt *attempt;

    for (enum attempt_event event; (event = staging_next_event(worker, &attempt)) != EVENT_NONE;)
        advance(worker, attempt, event);
    staging_start_due(worker);
}

/*
 * Step 3: the driver confirms that the job's GPUs work and are idle. The same answers are used to
 * watch the GPUs of running jobs, and to explain a job's failure.
 */
void attempts_poll_gpus(struct worker *worker)
{
    struct attempt *attempt;

    if (!gpu_checks_receive(worker))
        return;
    DL_FOREACH (worker->attempts, attempt)
        advance(worker, attempt, gpu_checks_apply(worker, attempt));
}

/* Step 4: once the attempt is on disk (see attempts_commit), a supervisor starts the job. */
static void launch(struct worker *worker, struct attempt *attempt)
{
    blob spec = blob_of(attempt->launch_spec.data, attempt->launch_spec.len);
    struct error error;

    attempt->supervisor =
        supervisors_launch(&worker->supervisors, &attempt->id, spec, worker->contact_us, &error);
    buffer_free(&attempt->launch_spec);
    if (attempt->supervisor) {
        attempt->supervisor->attempt = attempt;
        attempt->launched_us = clock_steady_us();
        return;
    }
    health_note_launch_fault(&worker->health, error.text);
    attempt_set_end_reason(attempt, END_REASON__END_REASON_NOT_STARTED, "%s", error.text);
    advance(worker, attempt, EVENT_ENDED);
}

/* Step 5: the job ends, and its supervisor records how. */
static void read_result(struct worker *worker, struct attempt *attempt, enum result_age age)
{
    if (attempt_step(&attempt->state, EVENT_SUPERVISOR_DONE) == DO_CLEAN_UP)
        finish_read_status(worker, attempt, age);
}

void attempts_poll_supervisors(struct worker *worker)
{
    for (struct supervisor *supervisor;
         (supervisor = supervisors_next_event(&worker->supervisors));) {
        if (supervisor->attempt)
            read_result(worker, supervisor->attempt, RESULT_IS_FRESH);
        else
            supervisors_release(&worker->supervisors, supervisor);
    }
}

/* Step 6: once no process of the job is left, its outcome is final, and outcomes.c sends it. */
int64_t attempts_clean_up(struct worker *worker)
{
    int64_t retry_us = NEVER_US;
    struct attempt *attempt;

    DL_FOREACH (worker->attempts, attempt)
        if (attempt->state == ATTEMPT_CLEANING_UP)
            advance(worker, attempt, finish_clean_up(worker, attempt, &retry_us));
    return retry_us;
}

/* Step 7: the broker acknowledges the outcome. */
void attempts_acknowledge(struct worker *worker, const Acknowledgement *acknowledgement)
{
    struct attempt *attempt = attempts_find(worker, acknowledgement->id);

    if (!attempt || attempt_step(&attempt->state, EVENT_ACKNOWLEDGED) != DO_ARCHIVE)
        return;
    attempt->broker_has_tails = acknowledgement->has_tails;
    if (attempt->record)
        outcomes_archive(worker, attempt);
}

/* Step 8: once that is on disk, the attempt is freed, and a stager can send the job's outputs. */
static void release(struct worker *worker, struct attempt *attempt)
{
    worker->staging.may_have_outputs |= attempt->record && attempt->record->is_staged;
    if (attempt->record && attempt->broker_has_tails)
        logs_drop_if_short(&worker->logs, log_name_of(attempt->record), attempt->log_bytes);
    /* The job may have held the very resource that a later launch lacked. */
    if (attempt->supervisor && attempt->end_reason != END_REASON__END_REASON_NOT_STARTED)
        health_clear_launch_fault(&worker->health);
    if (attempt->supervisor)
        supervisors_release(&worker->supervisors, attempt->supervisor);
    attempts_remove(worker, attempt);
}

void attempts_commit(struct worker *worker)
{
    struct attempt *attempt, *next;

    store_commit(worker->attempt_store);
    /* The oldest come first, so that a new job can reuse the supervisor that an old one frees. */
    DL_FOREACH_SAFE (worker->attempts, attempt, next) {
        enum attempt_action action = attempt_step(&attempt->state, EVENT_COMMITTED);

        if (action == DO_LAUNCH)
            launch(worker, attempt);
        else if (action == DO_RELEASE)
            release(worker, attempt);
    }
}

/* The rest can interrupt any of the steps: a stop, a new connection, or a worker's restart. */

static enum status_phase phase_when_stopped(const Stop *stop)
{
    if (stop->grace_s)
        return STATUS_PREEMPTED;
    return stop->given_up ? STATUS_INTERRUPTED : STATUS_STOPPED;
}

static EndReason end_reason_when_unstarted(const Stop *stop)
{
    if (stop->grace_s)
        return END_REASON__END_REASON_NOT_STARTED;
    return stop->given_up ? END_REASON__END_REASON_LOST : END_REASON__END_REASON_STOPPED;
}

void attempts_stop(struct worker *worker, const Stop *stop)
{
    struct attempt *attempt = attempts_find(worker, stop->id);
    enum attempt_action action =
        attempt ? attempt_step(&attempt->state, EVENT_STOP_REQUESTED) : DO_NOTHING;

    if (action == DO_END_UNSTARTED) {
        attempt_set_end_reason(attempt, end_reason_when_unstarted(stop), "%s", stop->reason);
        advance(worker, attempt, EVENT_ENDED);
    } else if (action == DO_STOP_JOB) {
        attempt->told_to_stop |= !stop->grace_s;
        supervisor_stop(attempt->supervisor, phase_when_stopped(stop),
                        *stop->reason ? stop->reason : "cancelled", stop->grace_s);
    } else if (action == DO_SKIP_GPU_CHECK) {
        attempt->gpus.awaited_round = 0;
    }
}

void attempts_stop_all(struct worker *worker, const char *reason)
{
    Stop stop = STOP__INIT;
    struct attempt *attempt;

    stop.reason = (char *)reason;
    stop.given_up = true;
    DL_FOREACH (worker->attempts, attempt) {
        stop.id = &attempt->id;
        attempts_stop(worker, &stop);
    }
}

void attempts_report_again(struct worker *worker)
{
    struct attempt *attempt;

    DL_FOREACH (worker->attempts, attempt)
        if (attempt_step(&attempt->state, EVENT_RECONNECTED) == DO_REPORT_AGAIN)
            attempt->report_is_due = true;
}

/* The store does not say how far the attempt got, so it counts as running until proven over. */
static void recover_attempt(void *context, const AttemptRecord *record)
{
    struct worker *worker = context;
    struct attempt *attempt = attempts_add(worker, record->attempt_report->id, ATTEMPT_RUNNING);
    bool is_same_boot = strcmp(record->boot_id, worker->boot_id.text) == 0;

    attempt->record = codec_clone(&attempt->arena, record);
    attempt->supervisor = supervisors_find(&worker->supervisors, &attempt->id);
    if (attempt->supervisor)
        attempt->supervisor->attempt = attempt;
    if (attempt->supervisor && attempt->supervisor->watch_fd >= 0) {
        cores_mark(&worker->cores, record->cores, record->n_cores, true);
        return;
    }
    /* The job is over. Its cores may belong to a later job, so its end must not free them. */
    attempt->record->n_cores = 0;
    read_result(worker, attempt, is_same_boot ? RESULT_PREDATES_WORKER : RESULT_PREDATES_BOOT);
}

void attempts_recover(struct worker *worker)
{
    attempt_store_each_held(worker->attempt_store, recover_attempt, worker);
}

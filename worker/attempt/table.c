#include "worker/attempt/table.h"

#include <inttypes.h>
#include <string.h>
#include <utlist.h>

#include "base/clock.h"
#include "base/log.h"
#include "worker/attempt/attempt.h"
#include "worker/attempt/health.h"

struct attempt *attempt_add(struct worker *worker, const AttemptId *id, enum attempt_state state)
{
    struct attempt *attempt = xcalloc(1, sizeof(*attempt));

    attempt->id = attempt_id_copy(id);
    attempt->state = state;
    attempt->exit_code = -1;
    attempt->usage =
        (Usage){PROTOBUF_C_MESSAGE_INIT(&usage__descriptor), -1, -1, -1, -1, -1, -1, -1};
    DL_APPEND(worker->attempts, attempt);
    return attempt;
}

static void attempt_remove(struct worker *worker, struct attempt *attempt)
{
    DL_DELETE(worker->attempts, attempt);
    buffer_free(&attempt->launch_spec);
    arena_free(&attempt->arena);
    free(attempt);
}

struct attempt *attempt_find(const struct worker *worker, const AttemptId *id)
{
    struct attempt *attempt;

    DL_FOREACH (id ? worker->attempts : NULL, attempt)
        if (attempt_id_equal(&attempt->id, id))
            return attempt;
    return NULL;
}

bool attempts_hold(void *worker, uint64_t job_id)
{
    const struct attempt *attempt;

    DL_FOREACH (((struct worker *)worker)->attempts, attempt)
        if (attempt->id.job_id == job_id)
            return true;
    return false;
}

static void recover_one(void *context, const AttemptRecord *record)
{
    struct worker *worker = context;
    struct attempt *attempt = attempt_add(worker, record->attempt_report->id, ATTEMPT_RUNNING);

    attempt->record = codec_clone(&attempt->arena, record);
    attempt->supervisor = supervisors_find(&worker->supervisors, &attempt->id);
    if (attempt->supervisor)
        attempt->supervisor->attempt = attempt;
    if (attempt->supervisor && attempt->supervisor->watch_fd >= 0) {
        cores_mark(&worker->cores, record->cores, record->n_cores, true);
        return;
    }
    /* Its cores may be another's by now. */
    attempt->record->n_cores = 0;
    attempt_take_report(worker, attempt,
                        strcmp(record->boot_id, worker->boot_id.text) == 0 ? SINCE_LAST_RUN
                                                                           : BEFORE_REBOOT);
}

void attempts_recover(struct worker *worker)
{
    attempt_store_each_held(worker->attempt_store, recover_one, worker);
}

void attempts_free(struct worker *worker)
{
    while (worker->attempts)
        attempt_remove(worker, worker->attempts);
}

static enum status_phase phase_for(const Stop *stop)
{
    return stop->grace_s ? STATUS_PREEMPTED : stop->given_up ? STATUS_INTERRUPTED : STATUS_STOPPED;
}

static EndReason unstarted_ending_for(const Stop *stop)
{
    if (stop->grace_s)
        return END_REASON__END_REASON_NOT_STARTED;
    return stop->given_up ? END_REASON__END_REASON_LOST : END_REASON__END_REASON_STOPPED;
}

void attempts_stop(struct worker *worker, const Stop *stop)
{
    struct attempt *attempt = attempt_find(worker, stop->id);
    enum attempt_action action =
        attempt ? attempt_step(&attempt->state, EVENT_STOP_ASKED) : DO_NOTHING;

    if (action == DO_SIGNAL) {
        attempt->told_to_stop |= !stop->grace_s;
        supervisor_stop(attempt->supervisor, phase_for(stop),
                        *stop->reason ? stop->reason : "cancelled", stop->grace_s);
    } else if (action == DO_HURRY) {
        attempt->gpus.round = 0;
    } else if (action == DO_CALL_OFF) {
        attempt_explain(attempt, unstarted_ending_for(stop), "%s", stop->reason);
        attempt_end(worker, attempt);
    }
}

void attempts_give_up(struct worker *worker, const char *reason)
{
    Stop stop = STOP__INIT;
    struct attempt *each;

    stop.reason = (char *)reason;
    stop.given_up = true;
    DL_FOREACH (worker->attempts, each) {
        stop.id = &each->id;
        attempts_stop(worker, &stop);
    }
}

void attempts_warn(struct worker *worker, const Stop *warning)
{
    const struct attempt *attempt = attempt_find(worker, warning->id);

    if (attempt && attempt->state == ATTEMPT_RUNNING)
        supervisor_notify(attempt->supervisor, warning->reason);
}

void attempts_signal(struct worker *worker, const JobSignal *signal)
{
    const struct attempt *attempt = attempt_find(worker, signal->id);

    if (attempt && attempt->state == ATTEMPT_RUNNING && signal->number && signal->number < NSIG &&
        (unsigned)signal->scope < SCOPE_COUNT)
        supervisor_signal(attempt->supervisor, (int)signal->number,
                          (enum signal_scope)signal->scope);
}

/* The broker may have given up one that it has told to stop, and that has not even started. */
static bool may_go_on(const struct attempt *attempt)
{
    return attempt->state == ATTEMPT_RUNNING && !attempt->told_to_stop;
}

void attempts_renew(struct worker *worker)
{
    const struct attempt *attempt;

    DL_FOREACH (worker->attempts, attempt) {
        if (!may_go_on(attempt))
            continue;
        /* The broker answers the report of a frozen attempt. */
        if (attempt_is_frozen(attempt))
            worker->health.has_news = true;
        else
            supervisor_renew(attempt->supervisor, worker->contact_us);
    }
}

void attempts_thaw(struct worker *worker, const AttemptId *id)
{
    const struct attempt *attempt = attempt_find(worker, id);

    if (!attempt || !may_go_on(attempt) || !worker->registered || !attempt_is_frozen(attempt))
        return;
    supervisor_renew(attempt->supervisor, worker->contact_us);
    if (attempt_is_frozen(attempt))
        return;
    log_line("job %" PRIu64 " goes on; it was frozen when its lease ran out", id->job_id);
    worker->health.has_news = true;
}

void attempts_hear_supervisors(struct worker *worker)
{
    for (struct supervisor *supervisor;
         (supervisor = supervisors_next_event(&worker->supervisors));) {
        if (supervisor->attempt)
            attempt_take_report(worker, supervisor->attempt, JUST_NOW);
        else
            supervisors_release(&worker->supervisors, supervisor);
    }
}

int64_t attempts_clear(struct worker *worker)
{
    int64_t next_us = NEVER_US;
    struct attempt *attempt;

    DL_FOREACH (worker->attempts, attempt) {
        int64_t again_us =
            attempt->state == ATTEMPT_CLEARING ? attempt_clear(worker, attempt) : NEVER_US;

        next_us = MIN(next_us, again_us);
    }
    return next_us;
}

static void launch(struct worker *worker, struct attempt *attempt)
{
    struct error error;

    attempt->supervisor = supervisors_launch(
        &worker->supervisors, &attempt->id,
        blob_of(attempt->launch_spec.data, attempt->launch_spec.len), worker->contact_us, &error);
    buffer_free(&attempt->launch_spec);
    if (attempt->supervisor) {
        attempt->supervisor->attempt = attempt;
        attempt->launched_us = clock_steady_us();
        return;
    }
    health_note_launch_fault(worker, error.text);
    attempt_explain(attempt, END_REASON__END_REASON_NOT_STARTED, "%s", error.text);
    attempt_end(worker, attempt);
}

static void release(struct worker *worker, struct attempt *attempt)
{
    worker->stages.has_chores |= attempt->record && attempt->record->is_staged;
    if (attempt->broker_has_tails)
        logs_drop_if_short(&worker->logs, &attempt->id, attempt->log_bytes);
    if (attempt->supervisor && attempt->end_reason != END_REASON__END_REASON_NOT_STARTED)
        health_note_release(worker);
    if (attempt->supervisor)
        supervisors_release(&worker->supervisors, attempt->supervisor);
    attempt_remove(worker, attempt);
}

void attempts_commit(struct worker *worker)
{
    struct attempt *attempt, *next;

    store_commit(worker->attempt_store);
    /* Oldest first, so that new jobs find the supervisors that settled ones give up. */
    DL_FOREACH_SAFE (worker->attempts, attempt, next) {
        enum attempt_action action = attempt_step(&attempt->state, EVENT_COMMITTED);

        if (action == DO_LAUNCH)
            launch(worker, attempt);
        else if (action == DO_RELEASE)
            release(worker, attempt);
    }
}

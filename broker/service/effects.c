#include "broker/service/effects.h"

#include <inttypes.h>

#include "base/log.h"
#include "broker/db/prune.h"
#include "broker/db/submissions.h"
#include "broker/service/account_checks.h"
#include "broker/service/deferred_replies.h"
#include "broker/service/events.h"
#include "broker/service/files.h"
#include "broker/service/hooks.h"
#include "broker/service/job_credentials.h"
#include "broker/service/ledger.h"

static void send_assignment(struct broker *broker, const struct effect *effect)
{
    struct session *worker = session_of_node(&broker->sessions, effect->record->node_id);
    struct arena arena = {0};
    Assignment *assignment = submission_assignment(broker->store, &arena, effect->id,
                                                   effect->record, worker->principal->site);

    job_credentials_add(broker, &arena, assignment);
    session_send(&broker->sessions, worker, MESSAGE_OF(ASSIGNMENT, assignment, assignment));
    account_checks_note_job(worker, effect->user_id);
    if (effect->kind == EFFECT_START)
        VEC_PUSH(worker->worker.unsent_starts, *assignment->id);
    arena_free(&arena);
}

static void send_stop(struct core *core, struct sessions *sessions, const struct effect *effect)
{
    struct session *worker = session_of_node(sessions, effect->record->node_id);
    AttemptId id = attempt_id_of(effect->id, effect->record);
    const struct job *job = core_job(core, effect->id);
    struct arena arena = {0};
    Stop stop = STOP__INIT;

    stop.id = &id;
    /* The worker writes the reason to the job's log, which is for the job's user. */
    stop.reason = reason_to_local(&arena, site_naming(job ? job->request->origin : NULL),
                                  effect->record->reason, effect->record->ended_by, "");
    stop.grace_s = effect->record->preempted && !effect->record->requeued
                       ? core_node(core, effect->record->node_id)->site->rules->preempt_grace_s
                       : 0;
    if (effect->kind == EFFECT_ABANDON) {
        stop.reason = "stopped by the broker, since a later attempt has taken its place";
        stop.given_up = true;
        stop.grace_s = 0;
    }
    /* A worker that is not connected is told to stop the job when it registers again. */
    if (worker)
        session_send(sessions, worker,
                     effect->kind == EFFECT_WARN ? MESSAGE_OF(WARN, warn, &stop)
                                                 : MESSAGE_OF(STOP, stop, &stop));
    arena_free(&arena);
}

static void send_thaw(struct sessions *sessions, const struct effect *effect)
{
    struct session *worker = session_of_node(sessions, effect->record->node_id);
    AttemptId id = attempt_id_of(effect->id, effect->record);

    if (worker)
        session_send(sessions, worker, MESSAGE_OF(THAW, thaw, &id));
}

static void note_unseen_failure(struct store *store, struct sessions *sessions,
                                const struct effect *effect)
{
    JobState state = effect->record->state;

    /*
     * As with a shell's `wait`, a failure counts for `gpool wait --all` until it has been reported.
     * A cancelled job counts only if such a wait is already under way.
     */
    if (state != JOB_STATE__COMPLETED &&
        (state != JOB_STATE__CANCELLED || deferred_waits_for_all(sessions, effect->user_id)))
        store_put(store, TABLE_UNSEEN_FAILURES, key_of_ids(effect->user_id, effect->id), (blob){0});
}

static void note_end(struct broker *broker, const struct effect *effect)
{
    const JobRecord *record = effect->record;

    note_unseen_failure(broker->store, &broker->sessions, effect);
    event_log_post_job(broker, effect->id, record->state, record->node_id);
    hooks_note_end(broker, effect->id);
    if (record->state != JOB_STATE__COMPLETED && record->node_id)
        log_line("job %" PRIu64 " ended as %s: %s", effect->id, job_state_name(record->state),
                 record->reason);
}

static void save_record(struct store *store, const struct effect *effect)
{
    store_save(store, TABLE_JOBS, key_of_id(effect->id), effect->record);
}

static void save_run_times(struct store *store, const struct effect *effect)
{
    struct key key = key_of_ids(effect->user_id, effect->id);

    if (effect->run_times)
        store_save(store, TABLE_RUN_TIMES, key, effect->run_times);
    else
        store_delete(store, TABLE_RUN_TIMES, key);
}

static void retire(struct broker *broker, const struct effect *effect)
{
    uint64_t id = effect->submission_id;
    int64_t prune_us;

    store_delete(broker->store, TABLE_UNFINISHED, key_of_id(id));
    prune_us = prune_later(broker->store, id, broker->config.keep_s, broker->now_us);
    broker->prune_us = MIN(broker->prune_us, prune_us);
    hooks_note_last_end(broker, effect->submission);
    if (effect->submission->has_manifest)
        files_hold(broker,
                   store_load(broker->store, TABLE_SUBMISSIONS, key_of_id(id), &broker->arena,
                              &submission_record__descriptor),
                   -1);
}

static void apply(struct broker *broker, const struct effect *effect)
{
    switch (effect->kind) {
    case EFFECT_SAVE:
        save_record(broker->store, effect);
        break;
    case EFFECT_START:
        save_record(broker->store, effect);
        send_assignment(broker, effect);
        event_log_post_job(broker, effect->id, JOB_STATE__RUNNING, effect->record->node_id);
        /*
         * A job that nodes keep handing back, as for a missing directory, would send an event for
         * every try. Its event waits for EFFECT_CONFIRM instead.
         */
        if (!was_handed_back(effect->record))
            hooks_note_start(broker, effect->id);
        break;
    case EFFECT_CONFIRM:
        hooks_note_start(broker, effect->id);
        break;
    case EFFECT_RESEND:
        send_assignment(broker, effect);
        break;
    case EFFECT_STOP:
        save_record(broker->store, effect);
        send_stop(broker->core, &broker->sessions, effect);
        break;
    case EFFECT_WARN:
    case EFFECT_ABANDON:
        send_stop(broker->core, &broker->sessions, effect);
        break;
    case EFFECT_THAW:
        send_thaw(&broker->sessions, effect);
        break;
    case EFFECT_END:
        ledger_charge(broker, effect);
        save_record(broker->store, effect);
        note_end(broker, effect);
        break;
    case EFFECT_END_SUBMISSION:
        retire(broker, effect);
        break;
    case EFFECT_REQUEUE:
        ledger_charge(broker, effect);
        store_save(broker->store, TABLE_ATTEMPTS, key_of_ids(effect->id, effect->record->serial),
                   effect->record);
        log_line("job %" PRIu64 " is requeued: %s", effect->id, effect->record->reason);
        event_log_post_job(broker, effect->id, JOB_STATE__PENDING, effect->record->node_id);
        hooks_note_requeue(broker, effect->id);
        break;
    case EFFECT_SAVE_NODE:
        store_save(broker->store, TABLE_NODE_RECORDS, key_of_id(effect->id),
                   core_node(broker->core, (uint32_t)effect->id)->record);
        break;
    case EFFECT_SAVE_RUN_TIMES:
        save_run_times(broker->store, effect);
        break;
    case EFFECT_SAVE_USER:
        store_save(broker->store, TABLE_USER_RECORDS, key_of_id(effect->user_id),
                   effect->user_record);
        break;
    }
}

void broker_apply(struct broker *broker)
{
    size_t count;
    const struct effect *effects = core_collect_effects(broker->core, broker->now_us, &count);

    for (size_t i = 0; i < count; i++)
        apply(broker, &effects[i]);
    broker->deferred_are_due |= count > 0;
    broker->event_log.effects += count;
    core_clear_effects(broker->core);
}

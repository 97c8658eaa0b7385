#include "broker/waiters.h"

#include <utlist.h>

#include "broker/job_access.h"
#include "broker/log_relay.h"
#include "broker/tunnels.h"

enum {
    MOST_FAILURES_NAMED = 5
};

void waiters_drop(struct broker *broker, struct session *session)
{
    if (session->pending.kind != PENDING_NONE)
        DL_DELETE(broker->waiters, session);
    session->pending.kind = PENDING_NONE;
}

void waiters_add(struct broker *broker, struct session *session, const struct pending *pending)
{
    waiters_drop(broker, session);
    session->pending = *pending;
    DL_APPEND(broker->waiters, session);
}

static bool waits_for_all(const struct broker *broker, uint32_t user_id)
{
    const struct session *session;

    DL_FOREACH (broker->waiters, session)
        if (session->pending.kind == PENDING_WAIT_ALL && session->pending.owner_id == user_id)
            return true;
    return false;
}

void waiters_note_end(struct broker *broker, const struct effect *effect)
{
    JobState state = effect->record->state;

    /* As with a shell's wait, a failure counts until it has been reported. A cancel is no news. */
    if (state != JOB_STATE__COMPLETED &&
        (state != JOB_STATE__CANCELLED || waits_for_all(broker, effect->user_id)))
        store_put(broker->store, TABLE_UNSEEN_FAILURES, key_of_ids(effect->user_id, effect->id),
                  (blob){0});
}

void handle_seen(struct broker *broker, struct session *session, const Message *message)
{
    uint32_t user_id = session->principal->id;
    struct scan scan = scan_prefix(broker->store, TABLE_UNSEEN_FAILURES, key_of_id(user_id));

    /* A `wait --all` that is under way must still learn of them. */
    if (!waits_for_all(broker, user_id)) {
        scan.key = key_of_ids(user_id, message->seen->first_id);
        while (scan_next(&scan) && key_last_id(&scan.key) <= message->seen->last_id)
            store_delete(broker->store, TABLE_UNSEEN_FAILURES, scan.key);
    }
    session_done(&broker->sessions, session, 1, "");
}

static void report_failure(struct broker *broker, uint64_t job_id, Waited *waited)
{
    if (waited->failure_count++ < MOST_FAILURES_NAMED &&
        (waited->failures[waited->n_failures] = jobs_describe(broker, job_id)))
        waited->n_failures++;
}

static bool is_over(struct broker *broker, const struct pending *pending)
{
    if (pending->kind == PENDING_WAIT_ALL)
        return queue_user(&broker->core.queue, pending->owner_id)->unfinished == 0;
    if (pending->job_count == 1)
        return !core_job(&broker->core, pending->job_id);

    const struct submission *submission = core_submission_from(&broker->core, pending->job_id);

    return !submission || submission->id != pending->job_id;
}

static void count_end(struct broker *broker, uint64_t job_id, Waited *waited)
{
    struct arena arena = {0};
    const JobRecord *record =
        store_load(broker->store, TABLE_JOBS, key_of_id(job_id), &arena, &job_record__descriptor);

    if (record)
        waited->highest_exit_code = MAX(waited->highest_exit_code, record->exit_code);
    if (!record || record->state != JOB_STATE__COMPLETED)
        report_failure(broker, job_id, waited);
    arena_free(&arena);
}

static void review_wait(struct broker *broker, struct session *session)
{
    const struct pending *pending = &session->pending;
    JobInfo *failures[MOST_FAILURES_NAMED];
    Waited waited = WAITED__INIT;
    JobSpan span = JOB_SPAN__INIT;

    if (!is_over(broker, pending))
        return;
    waited.failures = failures;
    waited.span = &span;
    span.first_id = pending->job_id;
    span.last_id = pending->kind == PENDING_WAIT_ALL ? broker->counters.last_job_id
                                                     : pending->job_id + pending->job_count - 1;
    if (pending->kind == PENDING_WAIT_ALL) {
        struct scan scan =
            scan_prefix(broker->store, TABLE_UNSEEN_FAILURES, key_of_id(pending->owner_id));

        while (scan_next(&scan))
            report_failure(broker, key_last_id(&scan.key), &waited);
    }
    for (uint64_t id = pending->job_id; id < pending->job_id + pending->job_count; id++)
        count_end(broker, id, &waited);
    session_charge_rows(session, pending->job_count + waited.failure_count);
    session_send(&broker->sessions, session, MESSAGE_OF(WAITED, waited, &waited));
    waiters_drop(broker, session);
}

void handle_wait(struct broker *broker, struct session *session, const Message *message)
{
    struct pending pending = {.kind = PENDING_WAIT_ALL, .owner_id = session->principal->id};
    struct job_range range;

    if (message->wait->job) {
        if (!jobs_resolve(broker, session, message->wait->job, "wait for", &range))
            return;
        pending =
            (struct pending){.kind = PENDING_WAIT, .job_id = range.first, .job_count = range.count};
    } else if (session->job.site) {
        session_refuse(&broker->sessions, session,
                       "a job that waits for all of its user's jobs waits for itself; give ids");
        return;
    }
    waiters_add(broker, session, &pending);
    review_wait(broker, session);
}

void waiters_review(struct broker *broker)
{
    struct session *session, *next;

    DL_FOREACH_SAFE (broker->waiters, session, next) {
        if (session->pending.kind == PENDING_LOG)
            log_relay_review(broker, session);
        else if (session->pending.kind == PENDING_KNOCK)
            tunnels_review(broker, session);
        else if (session->pending.kind != PENDING_WATCH)
            review_wait(broker, session);
    }
}

#include "broker/service/deferred_replies.h"

#include <inttypes.h>
#include <utlist.h>

#include "broker/core/jobs/dependencies.h"
#include "broker/service/job_access.h"
#include "broker/service/log_relay.h"
#include "broker/service/tunnels.h"
#include "broker/service/wait_notices.h"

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

/* The first unfinished job of the wait from this id on that is blocked, or that is not. */
static struct job *find_job(const struct core *core, const struct pending *pending, uint64_t id,
                            bool blocked)
{
    bool is_for_all = pending->kind == PENDING_WAIT_ALL;
    uint64_t end_id = is_for_all ? UINT64_MAX : pending->job_id + pending->job_count;

    for (struct submission *each = core_submission_from(core, id); each && each->id < end_id;
         each = TREE_ITEM(tree_next(&each->in_core), struct submission, in_core)) {
        if (is_for_all && each->user->id != pending->owner_id)
            continue;
        for (id = MAX(id, each->id); id < MIN(each->id + each->job_count, end_id); id++) {
            struct job *job = &each->jobs[id - each->id];

            if (job->phase != PHASE_ABSENT && job_is_blocked(job) == blocked)
                return job;
        }
    }
    return NULL;
}

/* The first job of the wait that may yet end by itself, or NULL. */
static struct job *first_awaited(const struct core *core, struct pending *pending)
{
    struct job *job = find_job(core, pending, MAX(pending->awaited_id, pending->job_id), false);

    /* A cancel may have freed one that was passed over as blocked. */
    if (!job)
        job = find_job(core, pending, pending->job_id, false);
    pending->awaited_id = job ? job->id : 0;
    return job;
}

static bool is_over(struct broker *broker, struct pending *pending)
{
    if (pending->kind != PENDING_WAIT_ALL)
        return !first_awaited(&broker->core, pending);

    const struct user *user = queue_user(&broker->core.queue, pending->owner_id);

    return user->unfinished == user->blocked;
}

static void report_all_failures(struct broker *broker, const struct pending *pending,
                                Waited *waited)
{
    struct scan scan =
        scan_prefix(broker->store, TABLE_UNSEEN_FAILURES, key_of_id(pending->owner_id));
    uint64_t id = 0;

    while (scan_next(&scan))
        report_failure(broker, key_last_id(&scan.key), waited);
    for (uint64_t left = queue_user(&broker->core.queue, pending->owner_id)->blocked; left;
         left--) {
        id = find_job(&broker->core, pending, id + 1, true)->id;
        report_failure(broker, id, waited);
    }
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
    struct pending *pending = &session->pending;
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
    if (pending->kind == PENDING_WAIT_ALL)
        report_all_failures(broker, pending, &waited);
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
    pending.takes_notices = message->wait->takes_notices;
    waiters_add(broker, session, &pending);
    waiters_attend(broker, session);
}

bool waiters_refuse_if_blocked(struct broker *broker, struct session *session)
{
    const struct job *job = core_job(&broker->core, session->pending.job_id);

    if (!job || !job_is_blocked(job))
        return false;
    session_refuse(&broker->sessions, session, "job %" PRIu64 " cannot start: %s", job->id,
                   dependency_sets_cause(&broker->core, &broker->arena, job));
    waiters_drop(broker, session);
    return true;
}

static void review_log(struct broker *broker, struct session *session)
{
    if (!session->pending.follow || !waiters_refuse_if_blocked(broker, session))
        log_relay_review(broker, session);
}

static void review(struct broker *broker, struct session *session)
{
    if (session->pending.kind == PENDING_LOG)
        review_log(broker, session);
    else if (session->pending.kind == PENDING_TUNNEL_REQUEST)
        tunnels_review(broker, session);
    else if (session->pending.kind == PENDING_WAIT || session->pending.kind == PENDING_WAIT_ALL)
        review_wait(broker, session);
}

/* The job that best shows whether the wait gets on, or NULL. */
static struct job *job_to_tell_of(struct core *core, struct pending *pending)
{
    if (pending->kind == PENDING_LOG)
        return pending->follow ? core_job(core, pending->job_id) : NULL;
    if (!pending->takes_notices)
        return NULL;
    if (pending->kind == PENDING_WAIT_ALL) {
        const struct user *user = queue_user(&core->queue, pending->owner_id);
        const struct tree *jobs = tree_size(&user->running) ? &user->running : &user->waiting;

        if (tree_size(jobs))
            return TREE_ITEM(tree_first(jobs), struct job, in_user);
    }
    return first_awaited(core, pending);
}

void waiters_give_notice(struct broker *broker, struct session *session)
{
    struct pending *pending = &session->pending;
    struct job *job = pending->kind == PENDING_NONE ? NULL : job_to_tell_of(&broker->core, pending);
    const char *notice = job ? notice_about(broker, job) : NULL;
    Waited waited = WAITED__INIT;
    LogData log = LOG_DATA__INIT;

    if (!notice || core_name_hash(notice) == session->notice_hash)
        return;
    session->notice_hash = core_name_hash(notice);
    waited.notice = log.warning = (char *)notice;
    log.serial = pending->serial;
    session_send(&broker->sessions, session,
                 pending->kind == PENDING_LOG ? MESSAGE_OF(LOG, log, &log)
                                              : MESSAGE_OF(WAITED, waited, &waited));
    waiters_drop(broker, session);
}

void waiters_attend(struct broker *broker, struct session *session)
{
    review(broker, session);
    waiters_give_notice(broker, session);
}

void waiters_review(struct broker *broker)
{
    struct session *session, *next;

    DL_FOREACH_SAFE (broker->waiters, session, next)
        review(broker, session);
}

/* Waiting for jobs to end, and remembering which failures a user has been told of. */
#include "broker/api/handlers.h"
#include "broker/api/job_access.h"
#include "broker/service/deferred_replies.h"
#include "broker/service/job_info.h"

enum {
    MOST_FAILURES_NAMED = 5
};

void handle_seen(const struct request *request)
{
    const JobSpan *seen = request->message->seen;
    struct broker *broker = request->broker;
    uint32_t user_id = request->session->principal->id;
    struct scan scan = scan_prefix(broker->store, TABLE_UNSEEN_FAILURES, key_of_id(user_id));

    /* The failures stay while a `wait --all` is under way, since it must report them too. */
    if (!deferred_waits_for_all(&broker->sessions, user_id)) {
        scan.key = key_of_ids(user_id, seen->first_id);
        while (scan_next(&scan) && key_last_id(&scan.key) <= seen->last_id)
            store_delete(broker->store, TABLE_UNSEEN_FAILURES, scan.key);
    }
    reply_done(request, 1, "");
}

static void report_failure(struct broker *broker, uint64_t job_id, Waited *waited)
{
    JobInfo *job = waited->failure_count++ < MOST_FAILURES_NAMED
                       ? job_info_load(broker, &broker->arena, job_id)
                       : NULL;

    if (!job)
        return;
    job->signed_job = submission_signed_job(broker->store, &broker->arena, job_id);
    job_record_add_signer(broker->store, &broker->arena, job->record);
    waited->failures[waited->n_failures++] = job;
}

/* Returns the wait's first unfinished job from `id` on whose job_is_blocked equals `is_blocked`. */
static struct job *find_job(const struct core *core, const struct pending *pending, uint64_t id,
                            bool is_blocked)
{
    if (pending->kind == PENDING_WAIT_ALL)
        return core_find_job(core, id, UINT64_MAX, pending->wait.owner_id, is_blocked);
    return core_find_job(core, id, pending->job_id + pending->wait.job_count, 0, is_blocked);
}

/* Returns the first job of the wait that is unfinished and not blocked, or NULL. */
static struct job *first_awaited(const struct core *core, struct pending *pending)
{
    struct job *job =
        find_job(core, pending, MAX(pending->wait.awaited_id, pending->job_id), false);

    /* A job that was skipped as blocked may have been unblocked by a cancel since. */
    if (!job)
        job = find_job(core, pending, pending->job_id, false);
    pending->wait.awaited_id = job ? job->id : 0;
    return job;
}

static bool is_over(struct core *core, struct pending *pending)
{
    if (pending->kind != PENDING_WAIT_ALL)
        return !first_awaited(core, pending);

    const struct user *user = core_user(core, pending->wait.owner_id);

    return user->unfinished == user->blocked;
}

static void report_all_failures(struct broker *broker, const struct pending *pending,
                                Waited *waited)
{
    struct scan scan =
        scan_prefix(broker->store, TABLE_UNSEEN_FAILURES, key_of_id(pending->wait.owner_id));
    uint64_t id = 0;

    while (scan_next(&scan))
        report_failure(broker, key_last_id(&scan.key), waited);
    for (uint64_t left = core_user(broker->core, pending->wait.owner_id)->blocked; left; left--) {
        id = find_job(broker->core, pending, id + 1, true)->id;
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

static void resume_wait(struct broker *broker, struct session *session)
{
    struct pending *pending = &session->client.pending;
    JobInfo *failures[MOST_FAILURES_NAMED];
    Waited waited = WAITED__INIT;
    JobSpan span = JOB_SPAN__INIT;

    if (!is_over(broker->core, pending))
        return;
    waited.failures = failures;
    waited.span = &span;
    span.first_id = pending->job_id;
    span.last_id = pending->kind == PENDING_WAIT_ALL
                       ? broker->counters.last_job_id
                       : pending->job_id + pending->wait.job_count - 1;
    if (pending->kind == PENDING_WAIT_ALL)
        report_all_failures(broker, pending, &waited);
    else
        waited.signed_job = submission_signed_job(broker->store, &broker->arena, pending->job_id);
    for (uint64_t id = pending->job_id; id < pending->job_id + pending->wait.job_count; id++)
        count_end(broker, id, &waited);
    session_charge_rows(session, pending->wait.job_count + waited.failure_count);
    deferred_reply(&broker->sessions, session, MESSAGE_OF(WAITED, waited, &waited));
}

/* Returns the job that best shows whether the wait is making progress, or NULL. */
static struct job *job_for_notice(struct core *core, struct pending *pending)
{
    struct job *job =
        pending->kind == PENDING_WAIT_ALL ? core_first_job_of(core, pending->wait.owner_id) : NULL;

    return job ? job : first_awaited(core, pending);
}

static void notify_wait(struct broker *broker, struct session *session)
{
    Waited waited = WAITED__INIT;

    waited.notice = deferred_new_notice(broker, session,
                                        job_for_notice(broker->core, &session->client.pending));
    if (waited.notice)
        deferred_reply(&broker->sessions, session, MESSAGE_OF(WAITED, waited, &waited));
}

void handle_wait(const struct request *request)
{
    const Wait *wait = request->message->wait;
    struct session *session = request->session;
    struct pending pending = {.kind = PENDING_WAIT_ALL, .wait.owner_id = session->principal->id};
    struct job_range range;

    if (wait->job) {
        if (!jobs_resolve(request, wait->job, "wait for", &range))
            return;
        pending = (struct pending){
            .kind = PENDING_WAIT, .job_id = range.first, .wait.job_count = range.count};
    } else if (session->client.job_site) {
        refuse(request, "a job that waits for all of its user's jobs waits for itself; give ids");
        return;
    }
    pending.resume = resume_wait;
    pending.notify = wait->takes_notices ? notify_wait : NULL;
    deferred_add(&request->broker->sessions, session, &pending);
    deferred_try(request->broker, session);
}

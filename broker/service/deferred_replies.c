#include "broker/service/deferred_replies.h"

#include <inttypes.h>
#include <utlist.h>

void deferred_drop(struct sessions *sessions, struct session *session)
{
    if (session->is_worker || session->client.pending.kind == PENDING_NONE)
        return;
    DL_DELETE2(sessions->deferred, session, client.prev, client.next);
    session->client.pending.kind = PENDING_NONE;
}

void deferred_add(struct sessions *sessions, struct session *session, const struct pending *pending)
{
    deferred_drop(sessions, session);
    session->client.pending = *pending;
    DL_APPEND2(sessions->deferred, session, client.prev, client.next);
}

void deferred_reply(struct sessions *sessions, struct session *session, const Message *message)
{
    session_send(sessions, session, message);
    deferred_drop(sessions, session);
}

bool deferred_refuse_if_blocked(struct broker *broker, struct session *session)
{
    const struct job *job = core_job(broker->core, session->client.pending.job_id);

    if (!job || !job_is_blocked(job))
        return false;
    session_refuse(&broker->sessions, session, "job %" PRIu64 " cannot start: %s", job->id,
                   core_blocked_cause(broker->core, job, &broker->arena));
    deferred_drop(&broker->sessions, session);
    return true;
}

void deferred_notify(struct broker *broker, struct session *session)
{
    const struct pending *pending = &session->client.pending;

    if (!session->is_worker && pending->kind != PENDING_NONE && pending->notify)
        pending->notify(broker, session);
}

void deferred_try(struct broker *broker, struct session *session)
{
    session->client.pending.resume(broker, session);
    deferred_notify(broker, session);
}

void deferred_resume_all(struct broker *broker)
{
    struct session *session, *next;

    DL_FOREACH_SAFE2 (broker->sessions.deferred, session, next, client.next)
        if (session->client.pending.kind != PENDING_WATCH)
            session->client.pending.resume(broker, session);
}

char *deferred_new_notice(struct broker *broker, struct session *session, struct job *job)
{
    const char *notice =
        job ? core_wait_notice(broker->core, job, broker->now_us, clock_steady_us(), &broker->arena)
            : NULL;

    if (!notice || core_name_hash(notice) == session->client.notice_hash)
        return NULL;
    session->client.notice_hash = core_name_hash(notice);
    return (char *)notice;
}

void deferred_forget_node(struct broker *broker, uint32_t node_id)
{
    struct session *session;

    DL_FOREACH2 (broker->sessions.deferred, session, client.next)
        if (session->client.pending.asked_node_id == node_id)
            session->client.pending.asked_node_id = 0;
    broker->deferred_are_due = true;
}

bool deferred_waits_for_all(const struct sessions *sessions, uint32_t user_id)
{
    const struct session *session;

    DL_FOREACH2 (sessions->deferred, session, client.next)
        if (session->client.pending.kind == PENDING_WAIT_ALL &&
            session->client.pending.wait.owner_id == user_id)
            return true;
    return false;
}

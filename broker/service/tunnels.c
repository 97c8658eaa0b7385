#include "broker/service/tunnels.h"

#include <utlist.h>

#include "broker/service/deferred_replies.h"
#include "broker/service/job_access.h"

enum {
    HANDSHAKE_MOST_BYTES = 1024
};

static void answer_owner(struct broker *broker, struct session *owner, TunnelReply tunnel_reply)
{
    tunnel_reply.job = jobs_describe(broker, owner->pending.job_id);
    session_send(&broker->sessions, owner, MESSAGE_OF(TUNNEL_REPLY, tunnel_reply, &tunnel_reply));
    waiters_drop(broker, owner);
}

static bool waits_in_queue(const struct broker *broker, const struct session *owner)
{
    const struct job *job = core_job(&broker->core, owner->pending.job_id);

    return owner->pending.follow && job && !job->run;
}

void handle_tunnel_request(struct broker *broker, struct session *session, const Message *message)
{
    TunnelRequest tunnel_request = TUNNEL_REQUEST__INIT;
    struct job_range range;

    if (!jobs_resolve_own(broker, session, message->tunnel_request->job, "enter", &range))
        return;

    const struct job *job = core_job(&broker->core, range.first);
    struct session *worker =
        job && job->run ? session_of_node(&broker->sessions, job->run->node->id) : NULL;

    waiters_add(broker, session,
                &(struct pending){.kind = PENDING_TUNNEL_REQUEST,
                                  .job_id = range.first,
                                  .follow = message->tunnel_request->waits_for_start});
    if (waiters_refuse_if_blocked(broker, session) || waits_in_queue(broker, session))
        return;
    tunnel_request.handshake = message->tunnel_request->handshake;
    if (!worker || !tunnel_request.handshake ||
        signed__get_packed_size(tunnel_request.handshake) > HANDSHAKE_MOST_BYTES ||
        session->bulk.kind != BULK_NONE) {
        answer_owner(broker, session, (TunnelReply)TUNNEL_REPLY__INIT);
        return;
    }

    AttemptId id = attempt_id_of(job->id, job->run->record);

    tunnel_request.id = &id;
    tunnel_request.wants_datagrams = message->tunnel_request->wants_datagrams;
    tunnel_request.grant_s = broker->config.grant_s;
    tunnel_request.ticket = session->pending.ticket = ++broker->last_ticket;
    session->pending.asked_node_id = job->run->node->id;
    session_send(&broker->sessions, worker,
                 MESSAGE_OF(TUNNEL_REQUEST, tunnel_request, &tunnel_request));
}

void handle_tunnel_reply(struct broker *broker, struct session *session, const Message *message)
{
    TunnelReply tunnel_reply = TUNNEL_REPLY__INIT;
    struct session *owner;

    DL_FOREACH (broker->waiters, owner)
        if (owner->pending.kind == PENDING_TUNNEL_REQUEST &&
            owner->pending.asked_node_id == session->principal->id &&
            owner->pending.ticket == message->tunnel_reply->ticket)
            break;
    if (owner && owner->bulk.kind == BULK_NONE && !session->registered &&
        session->bulk.kind == BULK_NONE && message->tunnel_reply->handshake) {
        tunnel_reply.handshake = message->tunnel_reply->handshake;
        tunnel_reply.worker = message->tunnel_reply->worker;
        owner->bulk = (struct bulk){BULK_TUNNEL, .other_end = session};
        session->bulk = (struct bulk){BULK_TUNNEL, .other_end = owner};
    } else if (!session->registered) {
        session_send(&broker->sessions, session, EMPTY_MESSAGE(GOODBYE, goodbye));
    }
    tunnel_reply.refusal = message->tunnel_reply->refusal;
    if (owner)
        answer_owner(broker, owner, tunnel_reply);
}

/* The owner knocks again once the job has started, or if the node's connection has changed. */
void tunnels_review(struct broker *broker, struct session *owner)
{
    if (waits_in_queue(broker, owner))
        return;
    if (!owner->pending.asked_node_id || !core_job(&broker->core, owner->pending.job_id))
        answer_owner(broker, owner, (TunnelReply)TUNNEL_REPLY__INIT);
}

void tunnels_drop(struct broker *broker, struct session *session)
{
    struct session *other_end = session->bulk.other_end;

    if (!other_end)
        return;
    other_end->bulk.other_end = session->bulk.other_end = NULL;
    session_send(&broker->sessions, other_end, EMPTY_MESSAGE(GOODBYE, goodbye));
}

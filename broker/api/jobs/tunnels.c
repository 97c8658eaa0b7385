/*
 * Connects a job's owner to a gpool-tunnel process on the job's node. After that the broker only
 * relays their frames, which it cannot read: see proto/net/tunnel.h.
 */
#include <utlist.h>

#include "broker/api/handlers.h"
#include "broker/api/job_access.h"
#include "broker/service/deferred_replies.h"
#include "broker/service/job_info.h"

enum {
    HANDSHAKE_MOST_BYTES = 1024
};

static void answer_owner(struct broker *broker, struct session *owner, TunnelReply to_owner)
{
    to_owner.job = job_info_load(broker, &broker->arena, owner->client.pending.job_id);
    if (to_owner.job && to_owner.handshake)
        to_owner.job->signed_job =
            submission_signed_job(broker->store, &broker->arena, to_owner.job->id);
    deferred_reply(&broker->sessions, owner, MESSAGE_OF(TUNNEL_REPLY, tunnel_reply, &to_owner));
}

static bool waits_in_queue(const struct core *core, const struct session *owner)
{
    const struct job *job = core_job(core, owner->client.pending.job_id);

    return owner->client.pending.tunnel.waits_for_start && job && !job->run;
}

/*
 * An empty reply makes the owner ask again. It is sent once the job has started or ended, or when
 * the node's connection has changed.
 */
static void resume_tunnel(struct broker *broker, struct session *owner)
{
    if (waits_in_queue(broker->core, owner))
        return;
    if (!owner->client.pending.asked_node_id ||
        !core_job(broker->core, owner->client.pending.job_id))
        answer_owner(broker, owner, (TunnelReply)TUNNEL_REPLY__INIT);
}

void handle_tunnel_request(const struct request *request)
{
    const TunnelRequest *from_owner = request->message->tunnel_request;
    struct broker *broker = request->broker;
    struct session *session = request->session;
    TunnelRequest to_node = TUNNEL_REQUEST__INIT;
    struct job_range range;

    if (!jobs_resolve_own(request, from_owner->job, "enter", &range))
        return;

    const struct job *job = core_job(broker->core, range.first);
    struct session *worker =
        job && job->run ? session_of_node(&broker->sessions, job->run->node->id) : NULL;

    deferred_add(&broker->sessions, session,
                 &(struct pending){.kind = PENDING_TUNNEL,
                                   .resume = resume_tunnel,
                                   .job_id = range.first,
                                   .tunnel.waits_for_start = from_owner->waits_for_start});
    if (deferred_refuse_if_blocked(broker, session) || waits_in_queue(broker->core, session))
        return;
    to_node.handshake = from_owner->handshake;
    if (!worker || !to_node.handshake ||
        signed__get_packed_size(to_node.handshake) > HANDSHAKE_MOST_BYTES ||
        session->bulk.kind != BULK_NONE) {
        answer_owner(broker, session, (TunnelReply)TUNNEL_REPLY__INIT);
        return;
    }

    AttemptId id = attempt_id_of(job->id, job->run->record);

    to_node.id = &id;
    to_node.wants_datagrams = from_owner->wants_datagrams;
    to_node.grant_s = broker->config.grant_s;
    to_node.ticket = session->client.pending.ticket = ++broker->last_ticket;
    session->client.pending.asked_node_id = job->run->node->id;
    session_send(&broker->sessions, worker, MESSAGE_OF(TUNNEL_REQUEST, tunnel_request, &to_node));
}

/* This comes from gpool-tunnel, or from the worker itself if there is to be no tunnel. */
void handle_tunnel_reply(const struct request *request)
{
    const TunnelReply *from_node = request->message->tunnel_reply;
    struct session *session = request->session;
    TunnelReply to_owner = TUNNEL_REPLY__INIT;
    struct session *owner;

    DL_FOREACH2 (request->broker->sessions.deferred, owner, client.next)
        if (owner->client.pending.kind == PENDING_TUNNEL &&
            owner->client.pending.asked_node_id == session->principal->id &&
            owner->client.pending.ticket == from_node->ticket)
            break;
    if (owner && owner->bulk.kind == BULK_NONE && !session_is_registered(session) &&
        session->bulk.kind == BULK_NONE && from_node->handshake) {
        to_owner.handshake = from_node->handshake;
        to_owner.worker = from_node->worker;
        owner->bulk = (struct bulk){BULK_TUNNEL, .other_end = session};
        session->bulk = (struct bulk){BULK_TUNNEL, .other_end = owner};
    } else if (!session_is_registered(session)) {
        reply(request, EMPTY_MESSAGE(GOODBYE, goodbye));
    }
    to_owner.refusal = from_node->refusal;
    if (owner)
        answer_owner(request->broker, owner, to_owner);
}

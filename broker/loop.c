#include "broker/loop.h"

#include <utlist.h>

#include "base/clock.h"
#include "broker/api/move/import.h"
#include "broker/api/move/staging.h"
#include "broker/bulk.h"
#include "broker/db/members.h"
#include "broker/db/prune.h"
#include "broker/routes.h"
#include "broker/search_thread.h"
#include "broker/service/deferred_replies.h"
#include "broker/service/disconnect.h"
#include "broker/service/disk_space.h"
#include "broker/service/effects.h"
#include "broker/service/events.h"
#include "broker/service/hooks.h"
#include "broker/service/job_credentials.h"
#include "proto/auth/keyring.h"
#include "proto/net/connection.h"

/*
 * The envelopes of one step share a commit. This many spread its cost well, and do not keep the
 * first of them waiting long.
 */
enum {
    MOST_ENVELOPES_PER_STEP = 512
};
/*
 * Only a worker sends many messages at once. A peer that has not joined sends only a certificate or
 * a ticket, unless it brings a site along.
 */
enum {
    CLIENT_MOST_MESSAGES = 8,
    INVITEE_MOST_BYTES = 64 * 1024,
    SITE_INVITEE_MOST_BYTES = IMPORT_HEADER_MOST_BYTES + INVITEE_MOST_BYTES
};
#define MOST_READING_US (20 * MILLISECOND_US)

static size_t most_bytes_from(const struct session *session)
{
    const Claim *claim = session->principal->claim;

    if (!claim->invitation && !principal_is_job_connection(session->principal))
        return SIZE_MAX;
    if (session->deny_reason)
        return INVITEE_MOST_BYTES;
    if (claim->role == ROLE__ROLE_SITE)
        return SITE_INVITEE_MOST_BYTES;
    if (!claim->replaces)
        return INVITEE_MOST_BYTES;
    /* An operator's new key comes with a grant for each worker, and a user's with their own. */
    return claim->role == ROLE__ROLE_OPERATOR ? SIZE_MAX : INVITEE_MOST_BYTES + GRANT_MOST_BYTES;
}

static const Batch *open_envelope(struct arena *arena, struct session *session, blob frame,
                                  struct error *error)
{
    const Claim *claim = session->principal->claim;
    size_t most_bytes = most_bytes_from(session);

    if (frame.len > most_bytes) {
        error_set(error, "it is larger than the limit of %zu KiB", most_bytes / 1024);
        return NULL;
    }

    const Batch *batch = channel_verify_frame(&session->channel, arena, frame, error);

    if (batch && batch->n_messages > CLIENT_MOST_MESSAGES &&
        (claim->invitation || claim->role != ROLE__ROLE_WORKER)) {
        error_set(error, "it holds more than the limit of %d messages", CLIENT_MOST_MESSAGES);
        return NULL;
    }
    return batch;
}

static void receive_frame(struct broker *broker, struct listener *listener,
                          const struct route *route, blob frame)
{
    struct session *session = session_find(&broker->sessions, route);
    struct error error;

    if (!session) {
        const Principal *principal = job_credentials_principal(broker, route->transport_key);

        if (!principal)
            return;

        const char *deny_reason =
            principal_is_job_connection(principal)
                ? NULL
                : member_deny_reason(broker->store, &broker->arena, principal);

        session = session_open(&broker->sessions, route, &broker->keys, principal);
        session->deny_reason = deny_reason ? arena_strdup(&session->arena, deny_reason) : NULL;
    }
    if (frame_is_bulk(frame) && session->bulk.kind != BULK_NONE) {
        bulk_receive(broker, listener, session, frame);
        return;
    }

    const Batch *batch = open_envelope(&broker->arena, session, frame, &error);

    if (!batch) {
        session_log(session, "refused an envelope from %s: %s", session->label, error.text);
        listener_send(listener, route, frame_prefix());
        broker_disconnect(broker, session, "it sent a bad envelope");
        return;
    }
    session_note_activity(&broker->sessions, session, clock_steady_us());
    for (size_t i = 0; i < batch->n_messages && !session->closing; i++)
        broker_handle(broker, session, batch->messages[i]);
    if (session_is_registered(session))
        listener_trust(listener, route);
    /* A client that said goodbye with its last request still gets the answer. */
    if (session->closing && (session_is_registered(session) || !session->has_output))
        broker_disconnect(broker, session, "its worker stopped");
}

/* Returns whether it read everything that had arrived. */
static bool read_envelopes(struct broker *broker, struct listener *listener)
{
    int64_t until_us = clock_steady_us() + MOST_READING_US;
    bool drained = false;
    struct route route;
    zmq_msg_t frame;

    zmq_msg_init(&frame);
    for (int count = 0; !drained && count < MOST_ENVELOPES_PER_STEP && clock_steady_us() < until_us;
         count++) {
        drained = !listener_receive(listener, &route, &frame);
        broker->now_us = clock_wall_us();
        if (!drained)
            receive_frame(broker, listener, &route,
                          blob_of(zmq_msg_data(&frame), zmq_msg_size(&frame)));
        arena_free(&broker->arena);
    }
    zmq_msg_close(&frame);
    return drained;
}

static int64_t silence_deadline_us(const struct broker *broker)
{
    const struct session *oldest = broker->sessions.by_age;

    return oldest ? oldest->active_us + HEARTBEATS_BEFORE_SILENCE * broker->config.heartbeat_us
                  : NEVER_US;
}

/* Sends the empty frame that tells the peer its session is over, and ends the session. */
static void disconnect(struct broker *broker, struct listener *listener, struct session *session,
                       const char *why)
{
    listener_send(listener, &session->route, frame_prefix());
    broker_disconnect(broker, session, why);
}

/* Ends the sessions of revoked or replaced keys. Those peers learn why when they connect again. */
static void disconnect_revoked(struct broker *broker, struct listener *listener)
{
    struct session *session, *next;

    DL_FOREACH_SAFE2 (broker->sessions.by_age, session, next, newer)
        if (session->must_disconnect)
            disconnect(broker, listener, session, session->deny_reason);
    broker->has_revoked_peers = false;
}

static void disconnect_silent(struct broker *broker, struct listener *listener)
{
    while (silence_deadline_us(broker) <= clock_steady_us())
        disconnect(broker, listener, broker->sessions.by_age, "it missed its heartbeats");
}

static bool send_queued(struct listener *listener, struct session *session)
{
    struct buffer frame;
    bool sent = true;

    session->has_output = false;
    while (sent && channel_sign_frame(&session->channel, &frame)) {
        sent = listener_send(listener, &session->route, blob_of(frame.data, frame.len));
        buffer_free(&frame);
        /* Once a frame has left, the worker may have received any of these assignments. */
        if (sent && session->is_worker)
            session->worker.unsent_starts.len = 0;
    }
    return sent;
}

/*
 * Returns false if a session was ended. That changes the core's state, so it is done after the last
 * send, and the caller must commit again.
 */
static bool send_output(struct broker *broker, struct listener *listener)
{
    VEC(struct session *) gone = {0};

    /* Going backwards lets a job's assignment leave before the reply to its submitter. */
    for (size_t i = broker->sessions.with_output.len; i-- > 0;) {
        struct session *session =
            session_find(&broker->sessions, &broker->sessions.with_output.items[i]);

        if (session && session->has_output && (!send_queued(listener, session) || session->closing))
            VEC_PUSH(gone, session);
    }
    broker->sessions.with_output.len = 0;

    bool none_ended = gone.len == 0;

    VEC_EACH (session, gone)
        broker_disconnect(broker, *session, "its connection closed");
    VEC_FREE(gone);
    return none_ended;
}

/* Returns whether the disk had room for starting jobs. */
static bool schedule_and_commit(struct broker *broker, struct listener *listener)
{
    bool has_room;

    do {
        broker->now_us = clock_wall_us();
        core_expire_leases(broker->core, broker->now_us, clock_steady_us());
        search_thread_collect(broker);
        has_room = disk_allows_starts(broker);
        if (has_room)
            core_schedule(broker->core, broker->now_us);
        if (has_room && broker->prune_us <= broker->now_us)
            broker->prune_us =
                prune_step(broker->store, &broker->arena, broker->config.keep_s, broker->now_us);
        if (has_room && broker->arrivals_us <= broker->now_us)
            broker->arrivals_us = arrivals_step(broker);
        broker_apply(broker);
        if (broker->deferred_are_due)
            deferred_resume_all(broker);
        broker->deferred_are_due = false;
        event_log_resume_watches(broker);
        arena_free(&broker->arena);
        store_commit(broker->store);
    } while (!send_output(broker, listener));
    return has_room;
}

int64_t broker_step(struct broker *broker, struct listener *listener)
{
    /* Peers are dropped only once all input is read, since a heartbeat may be among it. */
    if (read_envelopes(broker, listener))
        disconnect_silent(broker, listener);
    if (broker->has_revoked_peers)
        disconnect_revoked(broker, listener);
    bulk_send_file_replies(broker, listener);

    bool has_room = schedule_and_commit(broker, listener);

    if (broker->must_reconnect_peers) {
        while (broker->sessions.by_age)
            disconnect(broker, listener, broker->sessions.by_age,
                       "the heartbeat or keep_finished has changed");
        broker->must_reconnect_peers = false;
        has_room = schedule_and_commit(broker, listener);
    }

    search_thread_feed(broker);

    int64_t due_us =
        has_room ? MIN(core_next_pass_us(broker->core), MIN(broker->prune_us, broker->arrivals_us))
                 : broker->now_us + broker->config.heartbeat_us;
    int64_t hooks_us = hooks_deliver(broker);
    int64_t store_us = store_maintain(broker->store);
    int64_t wake_us = MIN(silence_deadline_us(broker), core_next_lease_us(broker->core));

    wake_us = MIN(wake_us, MIN(hooks_us, store_us));
    if (due_us == NEVER_US)
        return wake_us;
    return MIN(wake_us, clock_steady_us() + MAX(due_us, broker->now_us) - clock_wall_us());
}

#include "broker/loop.h"

#include "base/clock.h"
#include "base/log.h"
#include "broker/members.h"
#include "broker/waiters.h"
#include "proto/link.h"

/* Enough to share one commit widely, and few enough that the first of them is answered soon. */
enum {
    MOST_ENVELOPES_PER_STEP = 512
};
#define MOST_READING_US (20 * MILLISECOND_US)

static void take_envelope(struct broker *broker, struct listener *listener,
                          const struct route *route, blob frame)
{
    struct session *session = session_find(&broker->sessions, route);
    struct error error;

    if (!session) {
        const Principal *principal =
            member_by_transport_key(broker->store, &broker->arena, route->transport_key);

        if (!principal)
            return;
        session = session_open(&broker->sessions, route, &broker->keys, principal);
    }

    const Batch *batch = channel_open(&session->channel, &broker->arena, frame, &error);

    if (!batch) {
        log_line("refused an envelope from %s: %s", principal_label(session->principal).text,
                 error.text);
        listener_send(listener, route, frame_prefix());
        broker_hang_up(broker, session, "it sent a bad envelope");
        return;
    }
    session_heard(&broker->sessions, session, clock_steady_us());
    for (size_t i = 0; i < batch->n_messages && !session->closing; i++)
        broker_handle(broker, session, batch->messages[i]);
    if (session->closing)
        broker_hang_up(broker, session, "its worker stopped");
}

/* Returns whether all that had come was read. */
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
            take_envelope(broker, listener, &route,
                          blob_of(zmq_msg_data(&frame), zmq_msg_size(&frame)));
        arena_free(&broker->arena);
    }
    zmq_msg_close(&frame);
    return drained;
}

static int64_t silence_deadline_us(const struct broker *broker)
{
    const struct session *oldest = broker->sessions.by_age;

    return oldest ? oldest->heard_us + HEARTBEATS_BEFORE_SILENCE * broker->config.heartbeat_us
                  : NEVER_US;
}

static void drop_silent(struct broker *broker, struct listener *listener)
{
    while (silence_deadline_us(broker) <= clock_steady_us()) {
        listener_send(listener, &broker->sessions.by_age->route, frame_prefix());
        broker_hang_up(broker, broker->sessions.by_age, "it missed its heartbeats");
    }
}

static bool deliver(struct listener *listener, struct session *session)
{
    struct buffer frame;
    bool sent = true;

    session->has_mail = false;
    while (sent && channel_seal(&session->channel, &frame)) {
        sent = listener_send(listener, &session->route, blob_of(frame.data, frame.len));
        buffer_free(&frame);
        /* Once anything has left, any of these may have. */
        if (sent)
            session->unsent_starts.len = 0;
    }
    return sent;
}

/* Returns whether all arrived. Hanging up changes state, so it comes after the last send. */
static bool send_mail(struct broker *broker, struct listener *listener)
{
    VEC(struct session *) gone = {0};

    /* Latest first: a job's dispatch then leaves before its submitter's receipt. */
    for (size_t i = broker->sessions.with_mail.len; i-- > 0;) {
        struct session *session =
            session_find(&broker->sessions, &broker->sessions.with_mail.items[i]);

        if (session && session->has_mail && !deliver(listener, session))
            VEC_PUSH(gone, session);
    }
    broker->sessions.with_mail.len = 0;

    bool all_arrived = gone.len == 0;

    VEC_EACH (session, gone)
        broker_hang_up(broker, *session, "its connection closed");
    VEC_FREE(gone);
    return all_arrived;
}

static void decide_and_commit(struct broker *broker, struct listener *listener)
{
    do {
        broker->now_us = clock_wall_us();
        core_schedule(&broker->core, broker->now_us);
        broker_apply(broker);
        if (broker->news)
            waiters_review(broker);
        broker->news = false;
        arena_free(&broker->arena);
        store_commit(broker->store);
    } while (!send_mail(broker, listener));
}

static int idle_ms(const struct broker *broker)
{
    int64_t pass_us = core_next_pass_us(&broker->core), wake_us = silence_deadline_us(broker);

    if (pass_us != NEVER_US)
        wake_us = MIN(wake_us, clock_steady_us() + MAX(pass_us, broker->now_us) - clock_wall_us());
    return clock_timeout_ms(wake_us);
}

void broker_run(struct broker *broker, struct listener *listener, int stop_fd)
{
    zmq_pollitem_t items[] = {{.fd = stop_fd, .events = ZMQ_POLLIN},
                              {.socket = listener->zap, .events = ZMQ_POLLIN},
                              {.socket = listener->router, .events = ZMQ_POLLIN}};

    while (!items[0].revents) {
        if (items[1].revents)
            listener_admit(listener, broker->store);
        /* A peer whose heartbeat is still unread has not been silent. */
        if (read_envelopes(broker, listener))
            drop_silent(broker, listener);
        decide_and_commit(broker, listener);
        store_rest_if_idle(broker->store);
        zmq_poll(items, ARRAY_LEN(items), idle_ms(broker));
    }
    while (broker->sessions.by_age)
        session_close(&broker->sessions, broker->sessions.by_age);
    VEC_FREE(broker->sessions.with_mail);
}

/*
 * The dialling end of a connection to the broker, for workers and clients.
 *
 * A socket serves one connection and is never reused, so no stale message outlives a break:
 * the caller dials again and resends from its state.
 */
#pragma once

#include <zmq.h>

#include "proto/net/envelope.h"

enum connection_state {
    CONNECTION_DOWN,
    CONNECTION_GREETING,
    CONNECTION_UP
};
enum {
    CONNECTION_POLL_ITEMS = 2,
    HEARTBEATS_BEFORE_SILENCE = 3
};

struct connection {
    const struct keys *keys;
    const Grid *grid;
    void *context, *socket, *monitor;
    struct channel channel;
    enum connection_state state;
    unsigned dials;
    int64_t heartbeat_us, heard_us, spoke_us;
    int64_t
        retry_us; /* grows with each failure; set it to 0 once the broker has taken the caller */
    struct error failure; /* why it is down */
    bool is_revoked;      /* see Refusal; for its reader to clear */
    bool rejected;        /* by the broker, so that dialling again will not help */
    bool has_sent_goodbye;
    bool has_heard_goodbye; /* which can come in one batch with a reply */
    /* Set these once the broker has turned the connection over to files or to a tunnel. */
    void (*take_bulk)(void *context, blob payload);
    void *bulk_context;
};

/* Borrows both arguments. */
void connection_init(struct connection *link, const struct keys *keys, const Grid *grid);
/* Gives what was sent a moment to leave. */
void connection_free(struct connection *link);
void connection_dial(struct connection *link);
/* For a daemon whose link is down: the steady time at which to dial again. */
int64_t connection_plan_redial(struct connection *link);
/* The broker still answers what was sent before it. */
void connection_say_goodbye(struct connection *link);
/* Instead of connection_free, for a process that has had that answer and is about to end. */
void connection_abandon(struct connection *link);
/* Says goodbye, and gives that a moment to leave. It can dial again. */
void connection_close(struct connection *link);
/* Takes the link down, for this cause. */
void connection_break(struct connection *link, const char *cause);
void connection_send(struct connection *link, const Message *message);
/* Sends a bulk frame at once. The caller's own window must bound how many are under way. */
void connection_send_bulk(struct connection *link, blob head, blob body);
bool connection_heartbeat_is_due(const struct connection *link);
/* Sends what is queued, and a heartbeat when one is due. */
void connection_flush(struct connection *link);
/* Fills CONNECTION_POLL_ITEMS items, and returns how many count: none while the link is down. */
int connection_poll_items(const struct connection *link, zmq_pollitem_t *items);
/* The steady time by which connection_receive and connection_flush must be called again. */
int64_t connection_deadline_us(const struct connection *link);
/*
 * The next batch, or NULL if none has come; then the link may have gone down. A bulk frame goes to
 * `take_bulk`, and gives an empty batch.
 * The first batch of each connection starts with a Welcome.
 */
Batch *connection_receive(struct connection *link, struct arena *arena);

/* Blocking forms, for a program that asks one thing at a time. NULL when the link goes down. */
/* Dials, unless the caller has, to do other work during the handshake. */
Welcome *connection_connect(struct connection *link, struct arena *arena);
/* Also returns NULL, with the link still up, once `interrupt_fd` is readable; -1 for none. */
Message *connection_await(struct connection *link, struct arena *arena, int interrupt_fd);

/*
 * A worker's or client's connection to the broker.
 *
 * This is the main header of proto/net, which carries messages between programs over ZeroMQ: signed
 * envelopes (envelope.h), this connection, joining a grid (join.h), and end-to-end encrypted
 * tunnels (tunnel.h). This folder may use base, its subfolders, proto/model and proto/auth.
 *
 * Each connection gets a new socket, so no stale message outlives a break. After a break the caller
 * dials again, and sends what its own state says is still needed.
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
    int64_t heartbeat_us, received_us, heartbeat_sent_us; /* an interval, and two steady times */
    /* The delay before dialling again. It grows with each failure; zero it after a success. */
    int64_t retry_us;
    struct error failure; /* why the connection is down */
    bool is_revoked;      /* the broker's Refusal said so; the caller clears this */
    bool rejected; /* the broker refused this key or version, so dialling again will not help */
    /*
     * The notice, not yet verified, if the broker has said that the site is not where `grid` has
     * it. The connection is then down and `rejected`. The notice lasts until the next dial.
     */
    const MoveNotice *move_notice;
    struct arena notice_arena;
    bool has_sent_goodbye;
    bool has_received_goodbye; /* it can arrive in the same batch as a reply */
    /* Receives bulk frames. Set it once the connection carries files or a tunnel. */
    void (*take_bulk)(void *context, blob payload);
    void *bulk_context;
};

/* Borrows `keys` and `grid`, which must outlive the connection. */
void connection_init(struct connection *connection, const struct keys *keys, const Grid *grid);
/* Waits briefly for what has been sent to leave. */
void connection_free(struct connection *connection);
void connection_dial(struct connection *connection);
/* For a daemon whose connection is down: returns the steady time at which to dial again. */
int64_t connection_plan_redial(struct connection *connection);
/* Queues a goodbye. The broker still answers the messages that were sent before it. */
void connection_say_goodbye(struct connection *connection);
/* A quicker connection_free, for a process that has had its answers and is about to exit. */
void connection_abandon(struct connection *connection);
/* Says goodbye, waits briefly for that to leave, and closes. The caller may dial again. */
void connection_close(struct connection *connection);
/* Closes the connection at once, and records `cause` in `failure`. */
void connection_break(struct connection *connection, const char *cause);
/* Queues a message for the next connection_flush. It is dropped if the connection is down. */
void connection_send(struct connection *connection, const Message *message);
/* Sends a bulk frame at once. The caller must limit how many are in flight. */
void connection_send_bulk(struct connection *connection, blob head, blob body);
bool connection_heartbeat_is_due(const struct connection *connection);
/* Sends what is queued, and a heartbeat when one is due. */
void connection_flush(struct connection *connection);
/* Fills CONNECTION_POLL_ITEMS items, and returns how many to poll: 0 if the connection is down. */
int connection_poll_items(const struct connection *connection, zmq_pollitem_t *items);
/* Returns the steady time by which to call connection_receive and connection_flush again. */
int64_t connection_deadline_us(const struct connection *connection);
/*
 * Returns the next batch without blocking, or NULL if there is none, in which case the connection
 * may have gone down. A bulk frame is passed to `take_bulk`, and gives an empty batch. The first
 * batch of each connection starts with a Welcome.
 */
Batch *connection_receive(struct connection *connection, struct arena *arena);

/*
 * Blocks until the broker's Welcome, or returns NULL if the connection goes down. It dials first,
 * unless the caller has already done so in order to do other work during the handshake.
 */
Welcome *connection_connect(struct connection *connection, struct arena *arena);
/*
 * Blocks until the next reply, for a program that asks one thing at a time. Returns NULL if the
 * connection goes down, or, with the connection still up, once `interrupt_fd` is readable. Pass -1
 * for no such descriptor.
 */
Message *connection_await(struct connection *connection, struct arena *arena, int interrupt_fd);

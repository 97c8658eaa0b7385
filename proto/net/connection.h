/*
 * The dialling end of a connection to the broker, for workers and clients.
 *
 * A socket serves one connection and is never reused, so no stale message outlives a break:
 * the caller dials again and resends from its state.
 */
#pragma once

#include <zmq.h>

#include "proto/net/envelope.h"

enum link_state {
    LINK_DOWN,
    LINK_GREETING,
    LINK_UP
};
enum {
    LINK_POLL_ITEMS = 2,
    HEARTBEATS_BEFORE_SILENCE = 3
};

struct link {
    const struct keys *keys;
    const Grid *grid;
    void *context, *socket, *monitor;
    struct channel channel;
    enum link_state state;
    unsigned dials;
    int64_t heartbeat_us, heard_us, spoke_us;
    int64_t
        retry_us; /* grows with each failure; set it to 0 once the broker has taken the caller */
    struct error failure; /* why it is down */
    bool is_revoked;      /* see Refusal; for its reader to clear */
    bool rejected;        /* by the broker, so that dialling again will not help */
    bool has_said_goodbye;
    bool has_heard_goodbye; /* which can come in one batch with a reply */
    /* Set these once the broker has turned the connection over to files or to a tunnel. */
    void (*take_bulk)(void *context, blob payload);
    void *bulk_context;
};

/* Borrows both arguments. */
void link_init(struct link *link, const struct keys *keys, const Grid *grid);
/* Gives what was sent a moment to leave. */
void link_free(struct link *link);
void link_dial(struct link *link);
/* For a daemon whose link is down: the steady time at which to dial again. */
int64_t link_plan_redial(struct link *link);
/* The broker still answers what was sent before it. */
void link_say_goodbye(struct link *link);
/* Instead of link_free, for a process that has had that answer and is about to end. */
void link_abandon(struct link *link);
/* Says goodbye, and gives that a moment to leave. It can dial again. */
void link_part(struct link *link);
/* Takes the link down, for this cause. */
void link_break(struct link *link, const char *cause);
void link_send(struct link *link, const Message *message);
/* Sends a bulk frame at once. The caller's own window must bound how many are under way. */
void link_send_bulk(struct link *link, blob head, blob body);
bool link_heartbeat_is_due(const struct link *link);
/* Sends what is queued, and a heartbeat when one is due. */
void link_flush(struct link *link);
/* Fills LINK_POLL_ITEMS items, and returns how many count: none while the link is down. */
int link_poll_items(const struct link *link, zmq_pollitem_t *items);
/* The steady time by which link_receive and link_flush must be called again. */
int64_t link_deadline_us(const struct link *link);
/*
 * The next batch, or NULL if none has come; then the link may have gone down. A bulk frame goes to
 * `take_bulk`, and gives an empty batch.
 * The first batch of each connection starts with a Welcome.
 */
Batch *link_receive(struct link *link, struct arena *arena);

/* Blocking forms, for a program that asks one thing at a time. NULL when the link goes down. */
/* Dials, unless the caller has, to do other work during the handshake. */
Welcome *link_connect(struct link *link, struct arena *arena);
/* Also returns NULL, with the link still up, once `interrupt_fd` is readable; -1 for none. */
Message *link_await(struct link *link, struct arena *arena, int interrupt_fd);

/*
 * The executor's side: takes its clients' tasks in turn, and sends each answer to the client of the
 * oldest task that has none. No client can make it wait.
 */
#pragma once

#include "proto/tasks/access_token.h"
#include "proto/tasks/framer.h"
#include "proto/tasks/poller.h"

enum {
    DESK_MOST_CLIENTS = 256,
    DESK_MOST_STRANGERS = 64
};

struct desk {
    struct service_key key;
    struct pollfd listener;
    VEC(struct pollfd) strangers; /* accepted, and yet to show a ticket; the oldest first */
    VEC(struct visitor *) visitors;
    uint64_t admitted;
    size_t turn;
    VEC(struct visitor *) creditors; /* one for each task that was taken */
    size_t answered;                 /* of those */
    bool holds_watched_task;
    /* Set by its user. */
    bool keeps_clients_apart; /* it never holds tasks of two at once */
    bool is_loading;          /* until desk_begin */
    size_t streak;            /* tasks taken since it held none */
    int64_t left_ns, listens_from_us;
    struct poller poller;
};

struct desk_wait {
    int64_t until_us;
    struct pollfd *own; /* the wait also ends when one of these is ready */
    size_t own_count;
    bool wants_no_task;
};

bool desk_open(struct desk *desk, const struct service_key *key, struct error *error);
/* Gives the answers a moment to leave. */
void desk_close(struct desk *desk);
/*
 * False when the wait ends without a task, or a signal's handler has run. Without descriptors of
 * the caller's it is false at once if no task can come before those that it holds are answered.
 */
bool desk_take(struct desk *desk, struct frame *task, struct desk_wait wait);
/* With FRAME_RESULT or FRAME_FAILURE. It must hold a task. */
void desk_answer(struct desk *desk, enum frame_kind kind, const void *body, size_t size);

/* The program has loaded, and may be blamed for the task that it holds. */
void desk_begin(struct desk *desk);
/* Tells every client that has had a task taken. */
void desk_announce(struct desk *desk, enum frame_kind kind);
/* A number for the client of the oldest task that it holds. It must hold one. */
uint64_t desk_oldest_client(const struct desk *desk);
/* Whether that client has left. */
bool desk_is_abandoned(const struct desk *desk);
/* Whether a client other than that one has a task for it. */
bool desk_keeps_others_waiting(const struct desk *desk);

static inline size_t desk_held(const struct desk *desk)
{
    return desk->creditors.len - desk->answered;
}

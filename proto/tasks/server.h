/*
 * The executor's side: takes its clients' tasks in turn, and sends each answer to the client of the
 * oldest task that has none. No client can make it wait.
 */
#pragma once

#include "proto/tasks/access_token.h"
#include "proto/tasks/framer.h"
#include "proto/tasks/poller.h"

enum {
    TASK_SERVER_MOST_CLIENTS = 256,
    TASK_SERVER_MOST_STRANGERS = 64
};

struct task_server {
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
    bool is_loading;          /* until task_server_begin */
    size_t streak;            /* tasks taken since it held none */
    int64_t left_ns, listens_from_us;
    struct poller poller;
};

struct task_server_wait {
    int64_t until_us;
    struct pollfd *own; /* the wait also ends when one of these is ready */
    size_t own_count;
    bool wants_no_task;
};

bool task_server_open(struct task_server *server, const struct service_key *key,
                      struct error *error);
/* Gives the answers a moment to leave. */
void task_server_close(struct task_server *server);
/*
 * False when the wait ends without a task, or a signal's handler has run. Without descriptors of
 * the caller's it is false at once if no task can come before those that it holds are answered.
 */
bool task_server_take(struct task_server *server, struct frame *task, struct task_server_wait wait);
/* With FRAME_RESULT or FRAME_FAILURE. It must hold a task. */
void task_server_answer(struct task_server *server, enum frame_kind kind, const void *body,
                        size_t size);

/* The program has loaded, and may be blamed for the task that it holds. */
void task_server_begin(struct task_server *server);
/* Tells every client that has had a task taken. */
void task_server_announce(struct task_server *server, enum frame_kind kind);
/* A number for the client of the oldest task that it holds. It must hold one. */
uint64_t task_server_oldest_client(const struct task_server *server);
/* Whether that client has left. */
bool task_server_is_abandoned(const struct task_server *server);
/* Whether a client other than that one has a task for it. */
bool task_server_keeps_others_waiting(const struct task_server *server);

static inline size_t task_server_held(const struct task_server *server)
{
    return server->creditors.len - server->answered;
}

/*
 * The executor's side of a service. It takes its clients' tasks in turn, and sends each answer to
 * the client of the oldest unanswered task. No client can block it.
 */
#pragma once

#include "proto/tasks/access_token.h"
#include "proto/tasks/framer.h"
#include "proto/tasks/poller.h"

enum {
    TASK_SERVER_MOST_CLIENTS = 256,
    TASK_SERVER_MOST_UNAUTHENTICATED = 64
};

struct task_server {
    struct service_key key;
    struct pollfd listener;
    VEC(struct pollfd) unauthenticated; /* connections without a ticket yet, oldest first */
    VEC(struct served_client *) clients;
    uint64_t clients_ever;                   /* how many clients there have been */
    size_t turn;                             /* the index of the client whose task is taken next */
    VEC(struct served_client *) task_owners; /* the client of each task that was taken, in order */
    size_t answered;                         /* how many of those tasks have been answered */
    bool holds_watched_task;
    /* The caller sets the next two. */
    bool keeps_clients_apart; /* never hold the tasks of two clients at once */
    bool is_loading;          /* true until task_server_begin */
    size_t streak;            /* tasks taken since the server last held none */
    int64_t left_ns, listens_from_us;
    struct poller poller;
};

struct task_server_wait {
    int64_t until_us;
    struct pollfd *own; /* the wait also ends when one of these is ready */
    size_t own_count;
    bool wants_no_task; /* only send and receive, without taking a task */
};

bool task_server_open(struct task_server *server, const struct service_key *key,
                      struct error *error);
/* Waits briefly for the last answers to be sent, and closes every connection. */
void task_server_close(struct task_server *server);
/*
 * Waits for the next task. Returns false if the wait ends without one, or a signal interrupts it.
 * If `wait` has no descriptors, it also returns false at once when the tasks that the server holds
 * must be answered before it can take another.
 */
bool task_server_take(struct task_server *server, struct frame *task, struct task_server_wait wait);
/* Answers the oldest task with FRAME_RESULT or FRAME_FAILURE. The server must hold a task. */
void task_server_answer(struct task_server *server, enum frame_kind kind, const void *body,
                        size_t size);

/* Notes that the program has loaded. From here on a crash counts against its watched task. */
void task_server_begin(struct task_server *server);
/* Sends an empty frame of this kind to every client that has had a task taken. */
void task_server_announce(struct task_server *server, enum frame_kind kind);
/* Returns a number that identifies the client of the oldest task. The server must hold a task. */
uint64_t task_server_oldest_client(const struct task_server *server);
/* Returns whether the client of the oldest task has left. */
bool task_server_is_abandoned(const struct task_server *server);
/* Returns whether any client but that of the oldest task has a task waiting. */
bool task_server_keeps_others_waiting(const struct task_server *server);

/* Returns how many tasks have been taken and not yet answered. */
static inline size_t task_server_held(const struct task_server *server)
{
    return server->task_owners.len - server->answered;
}

#include "proto/tasks/server.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/clock.h"
#include "proto/tasks/listener.h"

#define PARTING_US (2 * SECOND_US)
#define LAST_RESULTS_US (60 * SECOND_US)
#define ACCEPT_RETRY_US (100 * MILLISECOND_US)
#define LONGEST_LINGER_NS (1000 * SECOND_US)
#define TRANSFER_GAP_NS (5000 * MILLISECOND_US)

enum {
    MOST_STREAK = 64
};

struct visitor {
    struct framer framer; /* its conduit is NULL once it has left */
    int64_t expiry_us, moved_ns;
    uint64_t number;
    size_t owed;
    bool is_ring, was_told_to_go, was_served;
};

bool task_server_open(struct task_server *server, const struct service_key *key,
                      struct error *error)
{
    struct task_listener_name name = service_listener(key);

    *server = (struct task_server){*key, {task_listener_listen(&name), POLLIN}};
    return server->listener.fd >= 0 ||
           FAIL(error, "cannot listen for tasks: %s",
                errno == EADDRINUSE ? "this replica has an executor already" : strerror(errno));
}

static void admit(struct task_server *server, int fd)
{
    struct ticket ticket;
    bool is_ring;
    struct task_stream *stream = task_listener_authenticate(fd, &server->key, &ticket, &is_ring);

    if (!stream || server->visitors.len >= TASK_SERVER_MOST_CLIENTS) {
        task_stream_close(stream);
        return;
    }

    struct visitor *visitor = xcalloc(1, sizeof(*visitor));

    *visitor = (struct visitor){{stream},
                                ticket_check(&ticket, &server->key),
                                .number = ++server->admitted,
                                .is_ring = is_ring};
    if (clock_steady_us() < visitor->expiry_us)
        framer_put(&visitor->framer, FRAME_HELLO, ticket_proof(&ticket, &server->key).bytes,
                   HASH_BYTES);
    VEC_PUSH(server->visitors, visitor);
}

/* The oldest strangers make way, so that those who stay silent lock nobody out. */
static void hear_strangers(struct task_server *server)
{
    size_t kept = 0;

    for (int count = 0; server->listener.revents && count < TASK_SERVER_MOST_STRANGERS; count++) {
        struct pollfd stranger = {accept4(server->listener.fd, NULL, NULL, SOCK_CLOEXEC), POLLIN};

        if (stranger.fd < 0) {
            server->listens_from_us = errno == EAGAIN ? 0 : clock_steady_us() + ACCEPT_RETRY_US;
            break;
        }
        poll(&stranger, 1, 0);
        VEC_PUSH(server->strangers, stranger);
    }
    for (size_t i = 0; i < server->strangers.len; i++) {
        struct pollfd stranger = server->strangers.items[i];

        if (stranger.revents)
            admit(server, stranger.fd);
        else if (server->strangers.len - i > TASK_SERVER_MOST_STRANGERS)
            close(stranger.fd);
        else
            server->strangers.items[kept++] = stranger;
    }
    server->strangers.len = kept;
}

static bool visitor_move(struct visitor *visitor, int64_t now_ns)
{
    struct framer *framer = &visitor->framer;
    int64_t overdue_us = now_ns / 1000 - visitor->expiry_us;

    if (overdue_us >= 0 && !visitor->owed && !visitor->was_told_to_go) {
        framer_put(framer, FRAME_EXPIRED, NULL, 0);
        visitor->was_told_to_go = true;
        visitor->expiry_us += overdue_us;
        overdue_us = 0;
    }

    bool has_moved = framer_flush(framer);

    has_moved |= overdue_us < 0 && framer_fill(framer);
    if (has_moved)
        visitor->moved_ns = now_ns;
    if (framer->stream->state != TASK_STREAM_OPEN || framer->stream->has_hung_up ||
        (visitor->was_told_to_go && (!framer_has_backlog(framer) || overdue_us >= LAST_RESULTS_US)))
        framer_free(framer);
    return has_moved;
}

static bool move(struct task_server *server, int64_t now_ns)
{
    bool has_moved = false;

    for (size_t i = server->visitors.len; i-- > 0;) {
        struct visitor *visitor = server->visitors.items[i];

        has_moved |= visitor->framer.stream && visitor_move(visitor, now_ns);
        if (!visitor->framer.stream && !visitor->owed) {
            free(visitor);
            VEC_DROP(server->visitors, i);
        }
    }
    return has_moved;
}

static bool has_transfer(const struct task_server *server, int64_t now_ns)
{
    struct frame frame;

    VEC_EACH (each, server->visitors) {
        const struct framer *framer = &(*each)->framer;

        if (now_ns - (*each)->moved_ns < TRANSFER_GAP_NS &&
            (framer_has_backlog(framer) || (!framer_peek(framer, &frame) && frame.size)))
            return true;
    }
    return false;
}

/* A client that does not read its results gets no more. */
static bool offers_task(const struct visitor *visitor, struct frame *task, int64_t now_us)
{
    return now_us < visitor->expiry_us && !framer_has_backlog(&visitor->framer) &&
           framer_peek(&visitor->framer, task);
}

static struct visitor *oldest_creditor(const struct task_server *server)
{
    return task_server_held(server) ? server->creditors.items[server->answered] : NULL;
}

uint64_t task_server_oldest_client(const struct task_server *server)
{
    return server->creditors.items[server->answered]->number;
}

bool task_server_is_abandoned(const struct task_server *server)
{
    return task_server_held(server) && !oldest_creditor(server)->framer.stream;
}

bool task_server_keeps_others_waiting(const struct task_server *server)
{
    int64_t now_us = clock_steady_us();
    struct frame task;

    VEC_EACH (visitor, server->visitors)
        if (*visitor != oldest_creditor(server) && offers_task(*visitor, &task, now_us))
            return true;
    return false;
}

static bool is_orderly(struct visitor *visitor, const struct frame *task)
{
    if (task->kind == FRAME_TASK || task->kind == FRAME_WATCHED_TASK)
        return true;
    framer_free(&visitor->framer);
    return false;
}

static struct visitor *next_in_turn(struct task_server *server, struct frame *task, int64_t now_us)
{
    struct visitor *visitor = server->keeps_clients_apart ? oldest_creditor(server) : NULL;

    if (visitor)
        return offers_task(visitor, task, now_us) && is_orderly(visitor, task) &&
                       (server->streak < MOST_STREAK || !task_server_keeps_others_waiting(server))
                   ? visitor
                   : NULL;
    for (size_t tried = 0; tried < server->visitors.len; tried++, server->turn++) {
        server->turn = server->turn < server->visitors.len ? server->turn : 0;
        visitor = server->visitors.items[server->turn];
        if (offers_task(visitor, task, now_us) && is_orderly(visitor, task))
            return visitor;
    }
    return NULL;
}

static void tell(struct visitor *visitor, enum frame_kind kind, const void *body, size_t size)
{
    if (!visitor->framer.stream)
        return;
    framer_put(&visitor->framer, kind, body, size);
    framer_flush(&visitor->framer);
}

void task_server_announce(struct task_server *server, enum frame_kind kind)
{
    VEC_EACH (visitor, server->visitors)
        if ((*visitor)->was_served)
            tell(*visitor, kind, NULL, 0);
}

void task_server_begin(struct task_server *server)
{
    if (server->is_loading && server->holds_watched_task)
        tell(oldest_creditor(server), FRAME_BEGUN, NULL, 0);
    server->is_loading = false;
}

static void hand_out(struct task_server *server, struct visitor *visitor, const struct frame *task)
{
    framer_skip(&visitor->framer, task);
    server->holds_watched_task = task->kind == FRAME_WATCHED_TASK;
    if (server->holds_watched_task && !server->is_loading)
        tell(visitor, FRAME_BEGUN, NULL, 0);
    server->streak = task_server_held(server) ? server->streak + 1 : 1;
    server->turn += !server->keeps_clients_apart || server->streak == 1;
    visitor->was_served = true;
    visitor->owed++;
    VEC_PUSH(server->creditors, visitor);
    server->poller.spins = visitor->is_ring;
}

/* Returns whether the caller's wait goes on. */
static bool await(struct task_server *server, const struct task_server_wait *wait, int64_t until_us)
{
    int64_t now_us = clock_steady_us();
    struct frame frame;

    VEC_EACH (each, server->visitors) {
        const struct visitor *visitor = *each;
        bool has_expired = now_us >= visitor->expiry_us;

        if (!visitor->framer.stream)
            continue;
        poller_watch(&server->poller, visitor->framer.stream,
                     (has_expired || framer_peek(&visitor->framer, &frame) ? 0 : POLLIN) |
                         (framer_has_backlog(&visitor->framer) ? POLLOUT : 0));
        if (!has_expired || !visitor->owed)
            until_us =
                MIN(until_us, visitor->expiry_us + (visitor->was_told_to_go ? LAST_RESULTS_US : 0));
    }
    VEC_EACH (stranger, server->strangers)
        poller_watch_fd(&server->poller, stranger);
    server->listener.revents = 0;
    if (now_us >= server->listens_from_us)
        poller_watch_fd(&server->poller, &server->listener);
    else
        until_us = MIN(until_us, server->listens_from_us);
    for (size_t i = 0; i < wait->own_count; i++)
        poller_watch_fd(&server->poller, &wait->own[i]);

    bool goes_on = poller_wait(&server->poller, until_us);

    hear_strangers(server);
    for (size_t i = 0; i < wait->own_count; i++)
        goes_on &= !wait->own[i].revents;
    return goes_on;
}

bool task_server_take(struct task_server *server, struct frame *task, struct task_server_wait wait)
{
    int64_t now_ns = clock_steady_ns();
    /* Nothing moves while a task runs, so large payloads then get as much time as it took. */
    int64_t linger_until_ns = now_ns + MIN(now_ns - server->left_ns, LONGEST_LINGER_NS);

    for (bool has_looked = false;; now_ns = clock_steady_ns()) {
        bool has_moved = move(server, now_ns), is_late = now_ns / 1000 >= wait.until_us;
        struct visitor *visitor =
            wait.wants_no_task ? NULL : next_in_turn(server, task, now_ns / 1000);
        bool is_blocked =
            task_server_held(server) &&
            (server->holds_watched_task || (visitor && task->kind == FRAME_WATCHED_TASK));
        bool lingers = visitor && !is_late && !task_server_held(server) &&
                       now_ns < linger_until_ns && has_transfer(server, now_ns);
        bool has_task = visitor && !is_blocked && !lingers;

        /* What the caller's descriptors bring cannot be found by spinning. */
        server->poller.spins &= !(wait.own_count && task_server_held(server));
        if (poller_pause(&server->poller, has_moved || has_task, now_ns) && !has_looked &&
            (!is_blocked || wait.own_count)) {
            if (!await(server, &wait, lingers ? now_ns / 1000 + MILLISECOND_US : wait.until_us))
                break;
            has_looked = is_late;
        } else if (has_task) {
            hand_out(server, visitor, task);
            server->left_ns = now_ns;
            return true;
        } else if (is_late || (is_blocked && !wait.own_count)) {
            break;
        }
    }
    server->left_ns = clock_steady_ns();
    return false;
}

void task_server_answer(struct task_server *server, enum frame_kind kind, const void *body,
                        size_t size)
{
    struct visitor *visitor = server->creditors.items[server->answered++];

    visitor->owed--;
    server->holds_watched_task = false;
    tell(visitor, kind, body, size);
    if (server->answered >= task_server_held(server)) {
        server->creditors.len -= server->answered;
        memmove(server->creditors.items, server->creditors.items + server->answered,
                server->creditors.len * sizeof(struct visitor *));
        server->answered = 0;
    }
}

static bool has_backlog(const struct task_server *server)
{
    VEC_EACH (visitor, server->visitors)
        if (framer_has_backlog(&(*visitor)->framer))
            return true;
    return false;
}

void task_server_close(struct task_server *server)
{
    struct frame none;

    for (int64_t until_us = clock_steady_us() + PARTING_US;
         has_backlog(server) && clock_steady_us() < until_us;)
        task_server_take(
            server, &none,
            (struct task_server_wait){clock_steady_us() + MILLISECOND_US, .wants_no_task = true});
    VEC_EACH (visitor, server->visitors) {
        framer_free(&(*visitor)->framer);
        free(*visitor);
    }
    VEC_EACH (stranger, server->strangers)
        close(stranger->fd);
    close(server->listener.fd);
    VEC_FREE(server->visitors);
    VEC_FREE(server->strangers);
    VEC_FREE(server->creditors);
    poller_free(&server->poller);
}

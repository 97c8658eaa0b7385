#include "proto/tasks/server.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/clock.h"
#include "proto/tasks/listener.h"

#define CLOSE_LINGER_US (2 * SECOND_US)
#define LAST_RESULTS_US (60 * SECOND_US)
#define ACCEPT_RETRY_US (100 * MILLISECOND_US)
#define LONGEST_LINGER_NS (1000 * SECOND_US)
#define TRANSFER_GAP_NS (5000 * MILLISECOND_US)

enum {
    MOST_STREAK = 64
};

struct served_client {
    struct framer framer; /* its stream is NULL once the client has left */
    int64_t expiry_us, moved_ns;
    uint64_t number;
    size_t owed; /* tasks taken from it and not yet answered */
    bool is_ring, was_told_of_expiry, was_served;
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

static void add_client(struct task_server *server, int fd)
{
    struct ticket ticket;
    bool is_ring;
    struct task_stream *stream = task_listener_authenticate(fd, &server->key, &ticket, &is_ring);

    if (!stream || server->clients.len >= TASK_SERVER_MOST_CLIENTS) {
        task_stream_close(stream);
        return;
    }

    struct served_client *client = xcalloc(1, sizeof(*client));

    *client = (struct served_client){{stream},
                                     ticket_check(&ticket, &server->key),
                                     .number = ++server->clients_ever,
                                     .is_ring = is_ring};
    if (clock_steady_us() < client->expiry_us)
        framer_put(&client->framer, FRAME_HELLO, ticket_proof(&ticket, &server->key).bytes,
                   HASH_BYTES);
    VEC_PUSH(server->clients, client);
}

/*
 * Accepts connections and checks their tickets. When too many have shown none, the oldest are
 * closed, so that silent connections cannot lock clients out.
 */
static void accept_connections(struct task_server *server)
{
    size_t kept = 0;

    for (int count = 0; server->listener.revents && count < TASK_SERVER_MOST_UNAUTHENTICATED;
         count++) {
        struct pollfd pending = {accept4(server->listener.fd, NULL, NULL, SOCK_CLOEXEC), POLLIN};

        if (pending.fd < 0) {
            server->listens_from_us = errno == EAGAIN ? 0 : clock_steady_us() + ACCEPT_RETRY_US;
            break;
        }
        poll(&pending, 1, 0);
        VEC_PUSH(server->unauthenticated, pending);
    }
    for (size_t i = 0; i < server->unauthenticated.len; i++) {
        struct pollfd pending = server->unauthenticated.items[i];

        if (pending.revents)
            add_client(server, pending.fd);
        else if (server->unauthenticated.len - i > TASK_SERVER_MOST_UNAUTHENTICATED)
            close(pending.fd);
        else
            server->unauthenticated.items[kept++] = pending;
    }
    server->unauthenticated.len = kept;
}

static bool served_client_move(struct served_client *client, int64_t now_ns)
{
    struct framer *framer = &client->framer;
    int64_t overdue_us = now_ns / 1000 - client->expiry_us;

    if (overdue_us >= 0 && !client->owed && !client->was_told_of_expiry) {
        framer_put(framer, FRAME_EXPIRED, NULL, 0);
        client->was_told_of_expiry = true;
        client->expiry_us += overdue_us;
        overdue_us = 0;
    }

    bool has_moved = framer_flush(framer);

    has_moved |= overdue_us < 0 && framer_fill(framer);
    if (has_moved)
        client->moved_ns = now_ns;
    if (framer->stream->state != TASK_STREAM_OPEN || framer->stream->has_hung_up ||
        (client->was_told_of_expiry &&
         (!framer_has_backlog(framer) || overdue_us >= LAST_RESULTS_US)))
        framer_free(framer);
    return has_moved;
}

static bool move_data(struct task_server *server, int64_t now_ns)
{
    bool has_moved = false;

    for (size_t i = server->clients.len; i-- > 0;) {
        struct served_client *client = server->clients.items[i];

        has_moved |= client->framer.stream && served_client_move(client, now_ns);
        if (!client->framer.stream && !client->owed) {
            free(client);
            VEC_DROP(server->clients, i);
        }
    }
    return has_moved;
}

static bool has_transfer(const struct task_server *server, int64_t now_ns)
{
    struct frame frame;

    VEC_EACH (each, server->clients) {
        const struct framer *framer = &(*each)->framer;

        if (now_ns - (*each)->moved_ns < TRANSFER_GAP_NS &&
            (framer_has_backlog(framer) || (!framer_peek(framer, &frame) && frame.size)))
            return true;
    }
    return false;
}

/* Returns whether the client has a task to take. One that does not read its results has none. */
static bool has_task_ready(const struct served_client *client, struct frame *task, int64_t now_us)
{
    return now_us < client->expiry_us && !framer_has_backlog(&client->framer) &&
           framer_peek(&client->framer, task);
}

static struct served_client *oldest_task_owner(const struct task_server *server)
{
    return task_server_held(server) ? server->task_owners.items[server->answered] : NULL;
}

uint64_t task_server_oldest_client(const struct task_server *server)
{
    return server->task_owners.items[server->answered]->number;
}

bool task_server_is_abandoned(const struct task_server *server)
{
    return task_server_held(server) && !oldest_task_owner(server)->framer.stream;
}

bool task_server_keeps_others_waiting(const struct task_server *server)
{
    int64_t now_us = clock_steady_us();
    struct frame task;

    VEC_EACH (client, server->clients)
        if (*client != oldest_task_owner(server) && has_task_ready(*client, &task, now_us))
            return true;
    return false;
}

/* Returns whether the frame is a task, and disconnects the client if it is not. */
static bool check_is_task(struct served_client *client, const struct frame *task)
{
    if (task->kind == FRAME_TASK || task->kind == FRAME_WATCHED_TASK)
        return true;
    framer_free(&client->framer);
    return false;
}

static struct served_client *next_in_turn(struct task_server *server, struct frame *task,
                                          int64_t now_us)
{
    struct served_client *client = server->keeps_clients_apart ? oldest_task_owner(server) : NULL;

    if (client)
        return has_task_ready(client, task, now_us) && check_is_task(client, task) &&
                       (server->streak < MOST_STREAK || !task_server_keeps_others_waiting(server))
                   ? client
                   : NULL;
    for (size_t tried = 0; tried < server->clients.len; tried++, server->turn++) {
        server->turn = server->turn < server->clients.len ? server->turn : 0;
        client = server->clients.items[server->turn];
        if (has_task_ready(client, task, now_us) && check_is_task(client, task))
            return client;
    }
    return NULL;
}

static void send_frame(struct served_client *client, enum frame_kind kind, const void *body,
                       size_t size)
{
    if (!client->framer.stream)
        return;
    framer_put(&client->framer, kind, body, size);
    framer_flush(&client->framer);
}

void task_server_announce(struct task_server *server, enum frame_kind kind)
{
    VEC_EACH (client, server->clients)
        if ((*client)->was_served)
            send_frame(*client, kind, NULL, 0);
}

void task_server_begin(struct task_server *server)
{
    if (server->is_loading && server->holds_watched_task)
        send_frame(oldest_task_owner(server), FRAME_BEGUN, NULL, 0);
    server->is_loading = false;
}

static void hand_out(struct task_server *server, struct served_client *client,
                     const struct frame *task)
{
    framer_skip(&client->framer, task);
    server->holds_watched_task = task->kind == FRAME_WATCHED_TASK;
    if (server->holds_watched_task && !server->is_loading)
        send_frame(client, FRAME_BEGUN, NULL, 0);
    server->streak = task_server_held(server) ? server->streak + 1 : 1;
    server->turn += !server->keeps_clients_apart || server->streak == 1;
    client->was_served = true;
    client->owed++;
    VEC_PUSH(server->task_owners, client);
    server->poller.spins = client->is_ring;
}

/* Returns whether the caller's wait goes on. */
static bool await(struct task_server *server, const struct task_server_wait *wait, int64_t until_us)
{
    int64_t now_us = clock_steady_us();
    struct frame frame;

    VEC_EACH (each, server->clients) {
        const struct served_client *client = *each;
        bool has_expired = now_us >= client->expiry_us;

        if (!client->framer.stream)
            continue;
        poller_watch(&server->poller, client->framer.stream,
                     (has_expired || framer_peek(&client->framer, &frame) ? 0 : POLLIN) |
                         (framer_has_backlog(&client->framer) ? POLLOUT : 0));
        if (!has_expired || !client->owed)
            until_us = MIN(until_us,
                           client->expiry_us + (client->was_told_of_expiry ? LAST_RESULTS_US : 0));
    }
    VEC_EACH (pending, server->unauthenticated)
        poller_watch_fd(&server->poller, pending);
    server->listener.revents = 0;
    if (now_us >= server->listens_from_us)
        poller_watch_fd(&server->poller, &server->listener);
    else
        until_us = MIN(until_us, server->listens_from_us);
    for (size_t i = 0; i < wait->own_count; i++)
        poller_watch_fd(&server->poller, &wait->own[i]);

    bool goes_on = poller_wait(&server->poller, until_us);

    accept_connections(server);
    for (size_t i = 0; i < wait->own_count; i++)
        goes_on &= !wait->own[i].revents;
    return goes_on;
}

bool task_server_take(struct task_server *server, struct frame *task, struct task_server_wait wait)
{
    int64_t now_ns = clock_steady_ns();
    /* No data moves while a task runs, so give large transfers as much time as the task took. */
    int64_t linger_until_ns = now_ns + MIN(now_ns - server->left_ns, LONGEST_LINGER_NS);

    for (bool has_polled = false;; now_ns = clock_steady_ns()) {
        bool has_moved = move_data(server, now_ns), is_late = now_ns / 1000 >= wait.until_us;
        struct served_client *client =
            wait.wants_no_task ? NULL : next_in_turn(server, task, now_ns / 1000);
        bool is_blocked =
            task_server_held(server) &&
            (server->holds_watched_task || (client && task->kind == FRAME_WATCHED_TASK));
        bool lingers = client && !is_late && !task_server_held(server) &&
                       now_ns < linger_until_ns && has_transfer(server, now_ns);
        bool has_task = client && !is_blocked && !lingers;

        /* Spinning cannot see events on the caller's descriptors. */
        server->poller.spins &= !(wait.own_count && task_server_held(server));
        if (poller_pause(&server->poller, has_moved || has_task, now_ns) && !has_polled &&
            (!is_blocked || wait.own_count)) {
            if (!await(server, &wait, lingers ? now_ns / 1000 + MILLISECOND_US : wait.until_us))
                break;
            has_polled = is_late;
        } else if (has_task) {
            hand_out(server, client, task);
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
    struct served_client *client = server->task_owners.items[server->answered++];

    client->owed--;
    server->holds_watched_task = false;
    send_frame(client, kind, body, size);
    if (server->answered >= task_server_held(server)) {
        server->task_owners.len -= server->answered;
        memmove(server->task_owners.items, server->task_owners.items + server->answered,
                server->task_owners.len * sizeof(struct served_client *));
        server->answered = 0;
    }
}

static bool has_backlog(const struct task_server *server)
{
    VEC_EACH (client, server->clients)
        if (framer_has_backlog(&(*client)->framer))
            return true;
    return false;
}

void task_server_close(struct task_server *server)
{
    struct frame none;

    for (int64_t until_us = clock_steady_us() + CLOSE_LINGER_US;
         has_backlog(server) && clock_steady_us() < until_us;)
        task_server_take(
            server, &none,
            (struct task_server_wait){clock_steady_us() + MILLISECOND_US, .wants_no_task = true});
    VEC_EACH (client, server->clients) {
        framer_free(&(*client)->framer);
        free(*client);
    }
    VEC_EACH (pending, server->unauthenticated)
        close(pending->fd);
    close(server->listener.fd);
    VEC_FREE(server->clients);
    VEC_FREE(server->unauthenticated);
    VEC_FREE(server->task_owners);
    poller_free(&server->poller);
}

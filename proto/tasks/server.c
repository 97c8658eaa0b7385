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

bool desk_open(struct desk *desk, const struct service_key *key, struct error *error)
{
    struct dock_name name = service_dock(key);

    *desk = (struct desk){*key, {dock_listen(&name), POLLIN}};
    return desk->listener.fd >= 0 ||
           FAIL(error, "cannot listen for tasks: %s",
                errno == EADDRINUSE ? "this replica has an executor already" : strerror(errno));
}

static void admit(struct desk *desk, int fd)
{
    struct ticket ticket;
    bool is_ring;
    struct conduit *conduit = dock_admit(fd, &desk->key, &ticket, &is_ring);

    if (!conduit || desk->visitors.len >= DESK_MOST_CLIENTS) {
        conduit_close(conduit);
        return;
    }

    struct visitor *visitor = xcalloc(1, sizeof(*visitor));

    *visitor = (struct visitor){{conduit},
                                ticket_check(&ticket, &desk->key),
                                .number = ++desk->admitted,
                                .is_ring = is_ring};
    if (clock_steady_us() < visitor->expiry_us)
        framer_put(&visitor->framer, FRAME_HELLO, ticket_proof(&ticket, &desk->key).bytes,
                   HASH_BYTES);
    VEC_PUSH(desk->visitors, visitor);
}

/* The oldest strangers make way, so that those who stay silent lock nobody out. */
static void hear_strangers(struct desk *desk)
{
    size_t kept = 0;

    for (int count = 0; desk->listener.revents && count < DESK_MOST_STRANGERS; count++) {
        struct pollfd stranger = {accept4(desk->listener.fd, NULL, NULL, SOCK_CLOEXEC), POLLIN};

        if (stranger.fd < 0) {
            desk->listens_from_us = errno == EAGAIN ? 0 : clock_steady_us() + ACCEPT_RETRY_US;
            break;
        }
        poll(&stranger, 1, 0);
        VEC_PUSH(desk->strangers, stranger);
    }
    for (size_t i = 0; i < desk->strangers.len; i++) {
        struct pollfd stranger = desk->strangers.items[i];

        if (stranger.revents)
            admit(desk, stranger.fd);
        else if (desk->strangers.len - i > DESK_MOST_STRANGERS)
            close(stranger.fd);
        else
            desk->strangers.items[kept++] = stranger;
    }
    desk->strangers.len = kept;
}

static bool visitor_move(struct visitor *visitor, int64_t now_ns)
{
    struct framer *framer = &visitor->framer;
    int64_t overdue_us = now_ns / 1000 - visitor->expiry_us;

    if (overdue_us >= 0 && !visitor->owed && !visitor->was_told_to_go) {
        framer_put(framer, FRAME_FAREWELL, NULL, 0);
        visitor->was_told_to_go = true;
        visitor->expiry_us += overdue_us;
        overdue_us = 0;
    }

    bool has_moved = framer_flush(framer);

    has_moved |= overdue_us < 0 && framer_fill(framer);
    if (has_moved)
        visitor->moved_ns = now_ns;
    if (framer->conduit->state != CONDUIT_OPEN || framer->conduit->has_hung_up ||
        (visitor->was_told_to_go && (!framer_has_backlog(framer) || overdue_us >= LAST_RESULTS_US)))
        framer_free(framer);
    return has_moved;
}

static bool move(struct desk *desk, int64_t now_ns)
{
    bool has_moved = false;

    for (size_t i = desk->visitors.len; i-- > 0;) {
        struct visitor *visitor = desk->visitors.items[i];

        has_moved |= visitor->framer.conduit && visitor_move(visitor, now_ns);
        if (!visitor->framer.conduit && !visitor->owed) {
            free(visitor);
            VEC_DROP(desk->visitors, i);
        }
    }
    return has_moved;
}

static bool has_transfer(const struct desk *desk, int64_t now_ns)
{
    struct frame frame;

    VEC_EACH (each, desk->visitors) {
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

static struct visitor *oldest_creditor(const struct desk *desk)
{
    return desk_held(desk) ? desk->creditors.items[desk->answered] : NULL;
}

uint64_t desk_oldest_client(const struct desk *desk)
{
    return desk->creditors.items[desk->answered]->number;
}

bool desk_is_abandoned(const struct desk *desk)
{
    return desk_held(desk) && !oldest_creditor(desk)->framer.conduit;
}

bool desk_keeps_others_waiting(const struct desk *desk)
{
    int64_t now_us = clock_steady_us();
    struct frame task;

    VEC_EACH (visitor, desk->visitors)
        if (*visitor != oldest_creditor(desk) && offers_task(*visitor, &task, now_us))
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

static struct visitor *next_in_turn(struct desk *desk, struct frame *task, int64_t now_us)
{
    struct visitor *visitor = desk->keeps_clients_apart ? oldest_creditor(desk) : NULL;

    if (visitor)
        return offers_task(visitor, task, now_us) && is_orderly(visitor, task) &&
                       (desk->streak < MOST_STREAK || !desk_keeps_others_waiting(desk))
                   ? visitor
                   : NULL;
    for (size_t tried = 0; tried < desk->visitors.len; tried++, desk->turn++) {
        desk->turn = desk->turn < desk->visitors.len ? desk->turn : 0;
        visitor = desk->visitors.items[desk->turn];
        if (offers_task(visitor, task, now_us) && is_orderly(visitor, task))
            return visitor;
    }
    return NULL;
}

static void tell(struct visitor *visitor, enum frame_kind kind, const void *body, size_t size)
{
    if (!visitor->framer.conduit)
        return;
    framer_put(&visitor->framer, kind, body, size);
    framer_flush(&visitor->framer);
}

void desk_announce(struct desk *desk, enum frame_kind kind)
{
    VEC_EACH (visitor, desk->visitors)
        if ((*visitor)->was_served)
            tell(*visitor, kind, NULL, 0);
}

void desk_begin(struct desk *desk)
{
    if (desk->is_loading && desk->holds_watched_task)
        tell(oldest_creditor(desk), FRAME_BEGUN, NULL, 0);
    desk->is_loading = false;
}

static void hand_out(struct desk *desk, struct visitor *visitor, const struct frame *task)
{
    framer_skip(&visitor->framer, task);
    desk->holds_watched_task = task->kind == FRAME_WATCHED_TASK;
    if (desk->holds_watched_task && !desk->is_loading)
        tell(visitor, FRAME_BEGUN, NULL, 0);
    desk->streak = desk_held(desk) ? desk->streak + 1 : 1;
    desk->turn += !desk->keeps_clients_apart || desk->streak == 1;
    visitor->was_served = true;
    visitor->owed++;
    VEC_PUSH(desk->creditors, visitor);
    desk->poller.spins = visitor->is_ring;
}

/* Returns whether the caller's wait goes on. */
static bool await(struct desk *desk, const struct desk_wait *wait, int64_t until_us)
{
    int64_t now_us = clock_steady_us();
    struct frame frame;

    VEC_EACH (each, desk->visitors) {
        const struct visitor *visitor = *each;
        bool has_expired = now_us >= visitor->expiry_us;

        if (!visitor->framer.conduit)
            continue;
        poller_watch(&desk->poller, visitor->framer.conduit,
                     (has_expired || framer_peek(&visitor->framer, &frame) ? 0 : POLLIN) |
                         (framer_has_backlog(&visitor->framer) ? POLLOUT : 0));
        if (!has_expired || !visitor->owed)
            until_us =
                MIN(until_us, visitor->expiry_us + (visitor->was_told_to_go ? LAST_RESULTS_US : 0));
    }
    VEC_EACH (stranger, desk->strangers)
        poller_watch_fd(&desk->poller, stranger);
    desk->listener.revents = 0;
    if (now_us >= desk->listens_from_us)
        poller_watch_fd(&desk->poller, &desk->listener);
    else
        until_us = MIN(until_us, desk->listens_from_us);
    for (size_t i = 0; i < wait->own_count; i++)
        poller_watch_fd(&desk->poller, &wait->own[i]);

    bool goes_on = poller_wait(&desk->poller, until_us);

    hear_strangers(desk);
    for (size_t i = 0; i < wait->own_count; i++)
        goes_on &= !wait->own[i].revents;
    return goes_on;
}

bool desk_take(struct desk *desk, struct frame *task, struct desk_wait wait)
{
    int64_t now_ns = clock_steady_ns();
    /* Nothing moves while a task runs, so large payloads then get as much time as it took. */
    int64_t linger_until_ns = now_ns + MIN(now_ns - desk->left_ns, LONGEST_LINGER_NS);

    for (bool has_looked = false;; now_ns = clock_steady_ns()) {
        bool has_moved = move(desk, now_ns), is_late = now_ns / 1000 >= wait.until_us;
        struct visitor *visitor =
            wait.wants_no_task ? NULL : next_in_turn(desk, task, now_ns / 1000);
        bool is_blocked = desk_held(desk) && (desk->holds_watched_task ||
                                              (visitor && task->kind == FRAME_WATCHED_TASK));
        bool lingers = visitor && !is_late && !desk_held(desk) && now_ns < linger_until_ns &&
                       has_transfer(desk, now_ns);
        bool has_task = visitor && !is_blocked && !lingers;

        /* What the caller's descriptors bring cannot be found by spinning. */
        desk->poller.spins &= !(wait.own_count && desk_held(desk));
        if (poller_pause(&desk->poller, has_moved || has_task, now_ns) && !has_looked &&
            (!is_blocked || wait.own_count)) {
            if (!await(desk, &wait, lingers ? now_ns / 1000 + MILLISECOND_US : wait.until_us))
                break;
            has_looked = is_late;
        } else if (has_task) {
            hand_out(desk, visitor, task);
            desk->left_ns = now_ns;
            return true;
        } else if (is_late || (is_blocked && !wait.own_count)) {
            break;
        }
    }
    desk->left_ns = clock_steady_ns();
    return false;
}

void desk_answer(struct desk *desk, enum frame_kind kind, const void *body, size_t size)
{
    struct visitor *visitor = desk->creditors.items[desk->answered++];

    visitor->owed--;
    desk->holds_watched_task = false;
    tell(visitor, kind, body, size);
    if (desk->answered >= desk_held(desk)) {
        desk->creditors.len -= desk->answered;
        memmove(desk->creditors.items, desk->creditors.items + desk->answered,
                desk->creditors.len * sizeof(struct visitor *));
        desk->answered = 0;
    }
}

static bool has_backlog(const struct desk *desk)
{
    VEC_EACH (visitor, desk->visitors)
        if (framer_has_backlog(&(*visitor)->framer))
            return true;
    return false;
}

void desk_close(struct desk *desk)
{
    struct frame none;

    for (int64_t until_us = clock_steady_us() + PARTING_US;
         has_backlog(desk) && clock_steady_us() < until_us;)
        desk_take(desk, &none,
                  (struct desk_wait){clock_steady_us() + MILLISECOND_US, .wants_no_task = true});
    VEC_EACH (visitor, desk->visitors) {
        framer_free(&(*visitor)->framer);
        free(*visitor);
    }
    VEC_EACH (stranger, desk->strangers)
        close(stranger->fd);
    close(desk->listener.fd);
    VEC_FREE(desk->visitors);
    VEC_FREE(desk->strangers);
    VEC_FREE(desk->creditors);
    poller_free(&desk->poller);
}

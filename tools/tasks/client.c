#include "tools/tasks/client.h"

#include <inttypes.h>
#include <sodium.h>
#include <string.h>

#include "base/clock.h"
#include "base/text.h"

#define LEAST_CONFIRM_US (10 * MILLISECOND_US)
#define MOST_CONFIRM_US SECOND_US
/* More is sent once that has left, so that a large task is copied for one replica at a time. */
enum {
    MOST_BYTES_PER_PASS = 64 * 1024
};

bool task_link_parse(const char *name, enum task_link *link, struct error *error)
{
    for (*link = TASK_LINK_AUTO; *link < TASK_LINK_COUNT; ++*link)
        if (!name || strcmp(name, task_link_names[*link]) == 0)
            return true;
    return FAIL(error, "'%s' is no link; name auto, ring, xdp, udp or zmq", name);
}

struct caller *caller_open(const char *service, enum task_link wanted, const char *interface,
                           uint32_t in_flight, struct error *error)
{
    if (!(text_is_name(service) ||
          FAIL(error, "'%s' cannot be a service's name; " NAME_RULE, service)) ||
        !(in_flight <= MOST_IN_FLIGHT ||
          FAIL(error, "at most %d tasks can be in flight", MOST_IN_FLIGHT)))
        return NULL;

    struct caller *caller = xcalloc(1, sizeof(*caller));

    interface = interface ? interface : getenv("GPOOL_XDP");
    crypto_start();
    window_init(&caller->window, in_flight ? in_flight : USUAL_IN_FLIGHT);
    if (roster_open(&caller->roster, service, wanted, interface && *interface ? interface : NULL,
                    error))
        return caller;
    caller_close(caller);
    return NULL;
}

void caller_close(struct caller *caller)
{
    roster_close(&caller->roster);
    window_free(&caller->window);
    poller_free(&caller->poller);
    free(caller);
}

static void dispatch(struct caller *caller)
{
    struct roster *roster = &caller->roster;
    uint64_t waiting = window_waiting(&caller->window);

    for (size_t bytes = 0; waiting && bytes < MOST_BYTES_PER_PASS; waiting--) {
        int chosen = pace_choose(roster->paces.items, roster->paces.len, waiting, caller->now_ns);

        if (chosen < 0)
            break;

        struct route *route = roster->replicas.items[chosen]->current;
        struct task *task = window_send(&caller->window, &route->line);

        framer_put(&route->framer, task->is_watched ? FRAME_WATCHED_TASK : FRAME_TASK,
                   task->bytes.data, task->bytes.len);
        pace_note_task(&route->replica->pace, caller->now_ns);
        task->sent_ns = task->sent_ns ? task->sent_ns : caller->now_ns;
        caller->first_sent_ns = caller->first_sent_ns ? caller->first_sent_ns : caller->now_ns;
        caller->has_moved = true;
        bytes += task->bytes.len + sizeof(uint32_t);
    }
}

static bool has_warm_replica(const struct roster *roster)
{
    VEC_EACH (pace, roster->paces)
        if ((*pace)->is_reachable && (*pace)->is_warm)
            return true;
    return false;
}

/* Returns whether the route goes on. */
static bool take_frames(struct caller *caller, struct route *route, enum parting *parting)
{
    struct replica *replica = route->replica;
    struct task_line *line = &route->line;
    int64_t now_ns = clock_steady_ns(), latency_ns = 0;
    uint32_t count = 0;
    struct frame frame;
    bool goes_on = true;

    for (; goes_on && framer_peek(&route->framer, &frame); framer_skip(&route->framer, &frame)) {
        if ((frame.kind == FRAME_RESULT || frame.kind == FRAME_LINE ||
             frame.kind == FRAME_FAILURE) &&
            line->count) {
            replica->counts_lines |= frame.kind == FRAME_LINE;
            latency_ns = now_ns - window_answer(&caller->window, line, frame.body, frame.size,
                                                frame.kind == FRAME_FAILURE)
                                      ->sent_ns;
            latencies_add(&caller->latencies, latency_ns);
            count++;
        } else if (frame.kind == FRAME_BEGUN && line->count) {
            line->first_has_begun = true;
        } else if (frame.kind == FRAME_LOADING) {
            /* The results leave in order, so its few tasks would hold up those of all others. */
            replica->pace.is_warm = false;
            goes_on = !has_warm_replica(&caller->roster);
            *parting = PARTING_WHILE_LOADING;
        } else if (frame.kind == FRAME_MISCOUNT) {
            caller->miscounter = replica->job_id;
        } else if (frame.kind == FRAME_HELLO && route == replica->coming &&
                   frame.size == HASH_BYTES &&
                   crypto_verify_32((const uint8_t *)frame.body, route->proof.bytes) == 0) {
            roster_welcome(&caller->roster, route);
        } else {
            *parting = frame.kind == FRAME_FAREWELL ? PARTING_IN_PEACE : PARTING_BY_BREAK;
            goes_on = false;
        }
    }
    if (count)
        pace_note_results(&replica->pace, count, latency_ns, now_ns);
    replica->served += count;
    caller->served[route->link] += count;
    return goes_on;
}

/* The same. */
static bool hear_route(struct caller *caller, struct route *route, enum parting *parting)
{
    const struct conduit *conduit = route->framer.conduit;
    const struct replica *replica = route->replica;

    if (framer_fill(&route->framer)) {
        caller->has_moved = true;
        return take_frames(caller, route, parting);
    }
    if (conduit->state == CONDUIT_OPEN)
        return route->line.count || route == replica->current || route == replica->coming;
    *parting = conduit->state == CONDUIT_BROKEN || (route->trip && route->trip->was_cut)
                   ? PARTING_BY_BREAK
                   : PARTING_BY_DEATH;
    return false;
}

static void move_datagrams(struct caller *caller, bool (*move)(struct port *port, int64_t now_us))
{
    for (int link = TASK_LINK_XDP; link <= TASK_LINK_UDP; link++)
        if (caller->roster.ports[link] && caller->roster.ports[link]->berths.len)
            caller->has_moved |= move(caller->roster.ports[link], caller->now_ns / 1000);
}

bool caller_pass(struct caller *caller, struct error *error)
{
    struct roster *roster = &caller->roster;

    caller->now_ns = clock_steady_ns();
    caller->has_moved = caller->poller.spins = false;
    dispatch(caller);
    VEC_EACH (each, roster->routes) {
        struct route *route = *each;

        caller->has_moved |= framer_flush(&route->framer);
        route->framer.conduit->awaits_reply = route->line.count || route == route->replica->coming;
        /* Through the broker a result takes too long, and its relays need the cores. */
        caller->poller.spins |= route->line.count && route->link != TASK_LINK_ZMQ;
    }
    move_datagrams(caller, port_send);
    move_datagrams(caller, port_receive);
    for (size_t i = roster->routes.len; i-- > 0;) {
        struct route *route = roster->routes.items[i];
        enum parting parting = PARTING_IN_PEACE;

        if (hear_route(caller, route, &parting))
            continue;
        route->replica->pace.backlog -= route->line.count;
        window_take_back(&caller->window, &route->line, parting == PARTING_BY_DEATH);
        roster_part(roster, i, parting);
        caller->has_moved = true;
    }
    if (caller->miscounter)
        return FAIL(error,
                    "replica %" PRIu64
                    " has printed more lines than it was given tasks, so results "
                    "may be on the wrong lines; see 'gpool logs %" PRIu64 "'",
                    caller->miscounter, caller->miscounter);
    if (!window_is_unanswered(&caller->window) ||
        (!roster->bell.revents && caller->now_ns / 1000 < roster->due_us) ||
        roster_tend(roster, caller->now_ns / 1000, error))
        return true;
    /* The results that have come are handed back before the failure is told. */
    roster->due_us = 0;
    return window_has_result(&caller->window);
}

bool caller_pause(struct caller *caller)
{
    return poller_pause(&caller->poller, caller->has_moved, caller->now_ns);
}

bool caller_wait(struct caller *caller, struct pollfd *own, int64_t until_us)
{
    struct roster *roster = &caller->roster;

    VEC_EACH (route, roster->routes)
        poller_watch(&caller->poller, (*route)->framer.conduit,
                     POLLIN | (framer_has_backlog(&(*route)->framer) ? POLLOUT : 0));
    for (int link = TASK_LINK_XDP; link <= TASK_LINK_UDP; link++) {
        if (roster->ports[link] && roster->ports[link]->berths.len) {
            int64_t due_us = port_watch(roster->ports[link], &caller->poller);

            until_us = MIN(until_us, due_us);
        }
    }
    if (window_is_unanswered(&caller->window)) {
        poller_watch_fd(&caller->poller, &roster->bell);
        until_us = MIN(until_us, roster->due_us);
    }
    if (own)
        poller_watch_fd(&caller->poller, own);
    return poller_wait(&caller->poller, until_us);
}

/* If a surplus line was taken for a result, the last true one comes a task's time after the end. */
bool caller_confirm(struct caller *caller, struct error *error)
{
    int64_t until_us = 0;

    VEC_EACH (each, caller->roster.replicas) {
        const struct pace *pace = &(*each)->pace;
        int64_t quiet_us =
            MIN(LEAST_CONFIRM_US + 2 * pace_service_ns(pace) / 1000, MOST_CONFIRM_US);

        if ((*each)->counts_lines)
            until_us = MAX(until_us, pace->since_ns / 1000 + quiet_us);
    }
    while (caller_pass(caller, error)) {
        if (caller->now_ns / 1000 >= until_us)
            return true;
        if (caller_pause(caller))
            caller_wait(caller, NULL, until_us);
    }
    return false;
}

const char *caller_link(const struct caller *caller)
{
    enum task_link most = caller->roster.wanted;

    for (int link = 0; link < TASK_LINK_COUNT; link++)
        most = caller->served[link] > caller->served[most] ? (enum task_link)link : most;
    return task_link_names[most];
}

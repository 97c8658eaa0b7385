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

struct task_client *task_client_open(const char *service, enum task_link wanted,
                                     const char *interface, uint32_t in_flight, struct error *error)
{
    if (!(text_is_name(service) ||
          FAIL(error, "'%s' cannot be a service's name; " NAME_RULE, service)) ||
        !(in_flight <= MOST_IN_FLIGHT ||
          FAIL(error, "at most %d tasks can be in flight", MOST_IN_FLIGHT)))
        return NULL;

    struct task_client *task_client = xcalloc(1, sizeof(*task_client));

    interface = interface ? interface : getenv("GPOOL_XDP");
    crypto_start();
    window_init(&task_client->window, in_flight ? in_flight : USUAL_IN_FLIGHT);
    if (replica_set_open(&task_client->set, service, wanted,
                         interface && *interface ? interface : NULL, error))
        return task_client;
    task_client_close(task_client);
    return NULL;
}

void task_client_close(struct task_client *task_client)
{
    replica_set_close(&task_client->set);
    window_free(&task_client->window);
    poller_free(&task_client->poller);
    free(task_client);
}

static void dispatch(struct task_client *task_client)
{
    struct replica_set *set = &task_client->set;
    uint64_t waiting = window_waiting(&task_client->window);

    for (size_t bytes = 0; waiting && bytes < MOST_BYTES_PER_PASS; waiting--) {
        int chosen = balancer_choose(set->replica_loads.items, set->replica_loads.len, waiting,
                                     task_client->now_ns);

        if (chosen < 0)
            break;

        struct route *route = set->replicas.items[chosen]->current;
        struct task *task = window_send(&task_client->window, &route->line);

        framer_put(&route->framer, task->is_watched ? FRAME_WATCHED_TASK : FRAME_TASK,
                   task->bytes.data, task->bytes.len);
        replica_load_note_task(&route->replica->load, task_client->now_ns);
        task->sent_ns = task->sent_ns ? task->sent_ns : task_client->now_ns;
        task_client->first_sent_ns =
            task_client->first_sent_ns ? task_client->first_sent_ns : task_client->now_ns;
        task_client->has_moved = true;
        bytes += task->bytes.len + sizeof(uint32_t);
    }
}

static bool has_warm_replica(const struct replica_set *set)
{
    VEC_EACH (load, set->replica_loads)
        if ((*load)->is_reachable && (*load)->is_warm)
            return true;
    return false;
}

/* Returns whether the route goes on. */
static bool take_frames(struct task_client *task_client, struct route *route, enum parting *parting)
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
            latency_ns = now_ns - window_answer(&task_client->window, line, frame.body, frame.size,
                                                frame.kind == FRAME_FAILURE)
                                      ->sent_ns;
            histogram_add(&task_client->histogram, latency_ns);
            count++;
        } else if (frame.kind == FRAME_BEGUN && line->count) {
            line->first_has_begun = true;
        } else if (frame.kind == FRAME_LOADING) {
            /* The results leave in order, so its few tasks would hold up those of all others. */
            replica->load.is_warm = false;
            goes_on = !has_warm_replica(&task_client->set);
            *parting = PARTING_WHILE_LOADING;
        } else if (frame.kind == FRAME_MISCOUNT) {
            task_client->miscounter = replica->job_id;
        } else if (frame.kind == FRAME_HELLO && route == replica->coming &&
                   frame.size == HASH_BYTES &&
                   crypto_verify_32((const uint8_t *)frame.body, route->proof.bytes) == 0) {
            replica_set_welcome(&task_client->set, route);
        } else {
            *parting = frame.kind == FRAME_EXPIRED ? PARTING_IN_PEACE : PARTING_BY_BREAK;
            goes_on = false;
        }
    }
    if (count)
        replica_load_note_results(&replica->load, count, latency_ns, now_ns);
    replica->served += count;
    task_client->served[route->link] += count;
    return goes_on;
}

/* The same. */
static bool hear_route(struct task_client *task_client, struct route *route, enum parting *parting)
{
    const struct task_stream *stream = route->framer.stream;
    const struct replica *replica = route->replica;

    if (framer_fill(&route->framer)) {
        task_client->has_moved = true;
        return take_frames(task_client, route, parting);
    }
    if (stream->state == TASK_STREAM_OPEN)
        return route->line.count || route == replica->current || route == replica->coming;
    *parting = stream->state == TASK_STREAM_BROKEN || (route->call && route->call->was_cut)
                   ? PARTING_BY_BREAK
                   : PARTING_BY_DEATH;
    return false;
}

static void move_datagrams(struct task_client *task_client,
                           bool (*move)(struct udp_port *port, int64_t now_us))
{
    for (int link = TASK_LINK_XDP; link <= TASK_LINK_UDP; link++)
        if (task_client->set.ports[link] && task_client->set.ports[link]->streams.len)
            task_client->has_moved |=
                move(task_client->set.ports[link], task_client->now_ns / 1000);
}

bool task_client_pass(struct task_client *task_client, struct error *error)
{
    struct replica_set *set = &task_client->set;

    task_client->now_ns = clock_steady_ns();
    task_client->has_moved = task_client->poller.spins = false;
    dispatch(task_client);
    VEC_EACH (each, set->routes) {
        struct route *route = *each;

        task_client->has_moved |= framer_flush(&route->framer);
        route->framer.stream->awaits_reply = route->line.count || route == route->replica->coming;
        /* Through the broker a result takes too long, and its relays need the cores. */
        task_client->poller.spins |= route->line.count && route->link != TASK_LINK_ZMQ;
    }
    move_datagrams(task_client, udp_port_send);
    move_datagrams(task_client, udp_port_receive);
    for (size_t i = set->routes.len; i-- > 0;) {
        struct route *route = set->routes.items[i];
        enum parting parting = PARTING_IN_PEACE;

        if (hear_route(task_client, route, &parting))
            continue;
        route->replica->load.backlog -= route->line.count;
        window_take_back(&task_client->window, &route->line, parting == PARTING_BY_DEATH);
        replica_set_part(set, i, parting);
        task_client->has_moved = true;
    }
    if (task_client->miscounter)
        return FAIL(error,
                    "replica %" PRIu64
                    " has printed more lines than it was given tasks, so results "
                    "may be on the wrong lines; see 'gpool logs %" PRIu64 "'",
                    task_client->miscounter, task_client->miscounter);
    if (!window_is_unanswered(&task_client->window) ||
        (!set->bell.revents && task_client->now_ns / 1000 < set->due_us) ||
        replica_set_tend(set, task_client->now_ns / 1000, error))
        return true;
    /* The results that have come are handed back before the failure is told. */
    set->due_us = 0;
    return window_has_result(&task_client->window);
}

bool task_client_pause(struct task_client *task_client)
{
    return poller_pause(&task_client->poller, task_client->has_moved, task_client->now_ns);
}

bool task_client_wait(struct task_client *task_client, struct pollfd *own, int64_t until_us)
{
    struct replica_set *set = &task_client->set;

    VEC_EACH (route, set->routes)
        poller_watch(&task_client->poller, (*route)->framer.stream,
                     POLLIN | (framer_has_backlog(&(*route)->framer) ? POLLOUT : 0));
    for (int link = TASK_LINK_XDP; link <= TASK_LINK_UDP; link++) {
        if (set->ports[link] && set->ports[link]->streams.len) {
            int64_t due_us = udp_port_watch(set->ports[link], &task_client->poller);

            until_us = MIN(until_us, due_us);
        }
    }
    if (window_is_unanswered(&task_client->window)) {
        poller_watch_fd(&task_client->poller, &set->bell);
        until_us = MIN(until_us, set->due_us);
    }
    if (own)
        poller_watch_fd(&task_client->poller, own);
    return poller_wait(&task_client->poller, until_us);
}

/* If a surplus line was taken for a result, the last true one comes a task's time after the end. */
bool task_client_confirm(struct task_client *task_client, struct error *error)
{
    int64_t until_us = 0;

    VEC_EACH (each, task_client->set.replicas) {
        const struct replica_load *load = &(*each)->load;
        int64_t quiet_us =
            MIN(LEAST_CONFIRM_US + 2 * replica_load_service_ns(load) / 1000, MOST_CONFIRM_US);

        if ((*each)->counts_lines)
            until_us = MAX(until_us, load->since_ns / 1000 + quiet_us);
    }
    while (task_client_pass(task_client, error)) {
        if (task_client->now_ns / 1000 >= until_us)
            return true;
        if (task_client_pause(task_client))
            task_client_wait(task_client, NULL, until_us);
    }
    return false;
}

const char *task_client_link(const struct task_client *task_client)
{
    enum task_link most = task_client->set.wanted;

    for (int link = 0; link < TASK_LINK_COUNT; link++)
        most = task_client->served[link] > task_client->served[most] ? (enum task_link)link : most;
    return task_link_names[most];
}

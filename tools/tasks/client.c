#include "tools/tasks/client.h"

#include <inttypes.h>
#include <sodium.h>
#include <string.h>

#include "base/clock.h"
#include "base/text.h"

/* A step stops dispatching after this much, so that large tasks are not all copied at once. */
enum {
    MOST_BYTES_PER_STEP = 64 * 1024
};

bool task_client_parse_link(const char *name, enum task_link *link, struct error *error)
{
    for (*link = TASK_LINK_AUTO; *link < TASK_LINK_COUNT; ++*link)
        if (!name || strcmp(name, task_link_names[*link]) == 0)
            return true;
    return FAIL(error, "'%s' is not a link; choose auto, ring, xdp, udp or zmq", name);
}

struct task_client *task_client_open(const char *service, enum task_link wanted,
                                     const char *interface, uint32_t in_flight, struct error *error)
{
    if (!(text_is_name(service) ||
          FAIL(error, "'%s' cannot be a service's name; " NAME_RULE, service)) ||
        !(in_flight <= MOST_IN_FLIGHT ||
          FAIL(error, "at most %d tasks can be in flight", MOST_IN_FLIGHT)))
        return NULL;

    struct task_client *client = xcalloc(1, sizeof(*client));

    interface = interface ? interface : getenv("GPOOL_XDP");
    crypto_start();
    window_init(&client->window, in_flight ? in_flight : DEFAULT_IN_FLIGHT);
    if (replica_set_open(&client->set, service, wanted, interface && *interface ? interface : NULL,
                         error))
        return client;
    task_client_close(client);
    return NULL;
}

void task_client_close(struct task_client *client)
{
    replica_set_close(&client->set);
    window_free(&client->window);
    poller_free(&client->poller);
    free(client);
}

static void dispatch(struct task_client *client)
{
    struct replica_set *set = &client->set;
    uint64_t waiting = window_waiting(&client->window);

    for (size_t bytes = 0; waiting && bytes < MOST_BYTES_PER_STEP; waiting--) {
        int chosen = balancer_choose(set->loads.items, set->loads.len, waiting, client->now_ns);

        if (chosen < 0)
            break;

        struct route *route = set->replicas.items[chosen]->current;
        struct task *task = window_send(&client->window, &route->sent);

        framer_put(&route->framer, task->is_watched ? FRAME_WATCHED_TASK : FRAME_TASK,
                   task->bytes.data, task->bytes.len);
        balancer_note_task(&route->replica->load, client->now_ns);
        task->sent_ns = task->sent_ns ? task->sent_ns : client->now_ns;
        client->first_sent_ns = client->first_sent_ns ? client->first_sent_ns : client->now_ns;
        client->has_progressed = true;
        bytes += task->bytes.len + sizeof(uint32_t);
    }
}

static bool has_warm_replica(const struct replica_set *set)
{
    VEC_EACH (load, set->loads)
        if ((*load)->is_reachable && (*load)->is_warm)
            return true;
    return false;
}

/*
 * Handles the frames that have arrived. Returns false if the route must be closed, and sets `end`.
 */
static bool take_frames(struct task_client *client, struct route *route, enum route_end *end)
{
    struct replica *replica = route->replica;
    struct sent_tasks *sent = &route->sent;
    int64_t now_ns = clock_steady_ns(), latency_ns = 0;
    uint32_t count = 0;
    struct frame frame;
    bool goes_on = true;

    for (; goes_on && framer_peek(&route->framer, &frame); framer_skip(&route->framer, &frame)) {
        if ((frame.kind == FRAME_RESULT || frame.kind == FRAME_FAILURE) && sent->count) {
            latency_ns = now_ns - window_answer(&client->window, sent, frame.body, frame.size,
                                                frame.kind == FRAME_FAILURE)
                                      ->sent_ns;
            histogram_add(&client->histogram, latency_ns);
            count++;
        } else if (frame.kind == FRAME_BEGUN && sent->count) {
            sent->first_has_begun = true;
        } else if (frame.kind == FRAME_LOADING) {
            /*
             * Results are given back in order, so tasks that wait for a replica to load would hold
             * up all later ones. They are taken back if another replica is ready.
             */
            replica->load.is_warm = false;
            goes_on = !has_warm_replica(&client->set);
            *end = ROUTE_END_LOADING;
        } else if (frame.kind == FRAME_COUNTED_LINE) {
            client->counting_job_id = replica->job_id;
        } else if (frame.kind == FRAME_HELLO && route == replica->pending &&
                   frame.size == HASH_BYTES &&
                   crypto_verify_32((const uint8_t *)frame.body, route->proof.bytes) == 0) {
            replica_set_activate_route(&client->set, route);
        } else {
            *end = frame.kind == FRAME_EXPIRED ? ROUTE_END_ORDERLY : ROUTE_END_LINK_BROKE;
            goes_on = false;
        }
    }
    if (count)
        balancer_note_results(&replica->load, count, latency_ns, now_ns);
    replica->served += count;
    client->served[route->link] += count;
    return goes_on;
}

/*
 * Reads from a route. Returns false if it must be closed, as a replaced route is once it has no
 * tasks left. Sets `end` unless that close is orderly.
 */
static bool receive_on_route(struct task_client *client, struct route *route, enum route_end *end)
{
    const struct task_stream *stream = route->framer.stream;
    const struct replica *replica = route->replica;

    if (framer_fill(&route->framer)) {
        client->has_progressed = true;
        return take_frames(client, route, end);
    }
    if (stream->state == TASK_STREAM_OPEN)
        return route->sent.count || route == replica->current || route == replica->pending;
    *end = stream->state == TASK_STREAM_BROKEN || (route->call && route->call->was_cut)
               ? ROUTE_END_LINK_BROKE
               : ROUTE_END_REPLICA_DIED;
    return false;
}

static void move_datagrams(struct task_client *client,
                           bool (*move)(struct udp_port *port, int64_t now_us))
{
    for (int link = TASK_LINK_XDP; link <= TASK_LINK_UDP; link++)
        if (client->set.ports[link] && client->set.ports[link]->streams.len)
            client->has_progressed |= move(client->set.ports[link], client->now_ns / 1000);
}

bool task_client_step(struct task_client *client, struct error *error)
{
    struct replica_set *set = &client->set;

    client->now_ns = clock_steady_ns();
    client->has_progressed = client->poller.spins = false;
    dispatch(client);
    VEC_EACH (each, set->routes) {
        struct route *route = *each;

        client->has_progressed |= framer_flush(&route->framer);
        route->framer.stream->awaits_reply = route->sent.count || route == route->replica->pending;
        /*
         * Spinning does not pay on a route through the broker: its results take too long, and its
         * relays need the cores.
         */
        client->poller.spins |= route->sent.count && route->link != TASK_LINK_ZMQ;
    }
    move_datagrams(client, udp_port_send);
    move_datagrams(client, udp_port_receive);
    for (size_t i = set->routes.len; i-- > 0;) {
        struct route *route = set->routes.items[i];
        enum route_end end = ROUTE_END_ORDERLY;

        if (receive_on_route(client, route, &end))
            continue;
        route->replica->load.backlog -= route->sent.count;
        window_requeue(&client->window, &route->sent, end == ROUTE_END_REPLICA_DIED);
        replica_set_close_route(set, i, end);
        client->has_progressed = true;
    }
    if (client->counting_job_id)
        return FAIL(error,
                    "replica %" PRIu64 " was started by gpool 0.1.0, which can give a task another "
                    "task's result; stop the service and serve it again",
                    client->counting_job_id);
    if (!window_is_unanswered(&client->window) ||
        (!set->wakeup.revents && client->now_ns / 1000 < set->due_us) ||
        replica_set_update(set, client->now_ns / 1000, error))
        return true;
    /* The failure is reported only after the results that have arrived have been taken. */
    set->due_us = 0;
    return window_has_result(&client->window);
}

bool task_client_pause(struct task_client *client)
{
    return poller_pause(&client->poller, client->has_progressed, client->now_ns);
}

bool task_client_wait(struct task_client *client, struct pollfd *own, int64_t until_us)
{
    struct replica_set *set = &client->set;

    VEC_EACH (route, set->routes)
        poller_watch(&client->poller, (*route)->framer.stream,
                     POLLIN | (framer_has_backlog(&(*route)->framer) ? POLLOUT : 0));
    for (int link = TASK_LINK_XDP; link <= TASK_LINK_UDP; link++) {
        if (set->ports[link] && set->ports[link]->streams.len) {
            int64_t due_us = udp_port_watch(set->ports[link], &client->poller);

            until_us = MIN(until_us, due_us);
        }
    }
    if (window_is_unanswered(&client->window)) {
        poller_watch_fd(&client->poller, &set->wakeup);
        until_us = MIN(until_us, set->due_us);
    }
    if (own)
        poller_watch_fd(&client->poller, own);
    return poller_wait(&client->poller, until_us);
}

const char *task_client_link(const struct task_client *client)
{
    enum task_link most = client->set.wanted;

    for (int link = 0; link < TASK_LINK_COUNT; link++)
        most = client->served[link] > client->served[most] ? (enum task_link)link : most;
    return task_link_names[most];
}

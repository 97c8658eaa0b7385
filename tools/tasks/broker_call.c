#include "tools/tasks/broker_call.h"

#include <errno.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/os/process.h"
#include "proto/tasks/access_token.h"
#include "tools/client/tunnel.h"

enum {
    STREAM_ID = 1
};

struct visit {
    struct trip *trip;
    struct tunnel tunnel;
    bool is_answered;
};

static void report(struct trip *trip)
{
    trip->has_reported = true;
    eventfd_write(trip->order.bell, 1);
}

static void list_replicas(struct trip *trip, struct client *client)
{
    Name name = NAME__INIT;

    name.name = (char *)trip->order.service;

    const Message *reply =
        client_ask(client, &trip->arena, MESSAGE_OF(FIND_SERVICE, find_service, &name),
                   MESSAGE__BODY_JOBS, &trip->error);

    trip->outcome = reply ? TRIP_DONE : TRIP_FAILED;
    trip->replicas = reply ? reply->jobs : NULL;
    trip->own_site = arena_strdup(&trip->arena, client->member.identity.site->name);
}

static bool take_passage(struct visit *visit, blob body)
{
    struct trip *trip = visit->trip;
    const Passage *passage = codec_unpack(&trip->arena, &passage__descriptor, body);
    int pair[2];

    if (!passage || passage->grant.len != sizeof(struct grant) ||
        (trip->way == WAY__WAY_DATAGRAMS && passage->flow_secret.len != sizeof(struct flow_secret)))
        return FAIL(&trip->error, "its node's answer is not understood; upgrade gpool");
    trip->passage = passage;
    if (trip->way != WAY__WAY_TUNNEL)
        return true;
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, pair) != 0)
        return FAIL(&trip->error, "cannot make a socket: %s", strerror(errno));
    tunnel_add(&visit->tunnel, STREAM_ID, STREAM_TASKS, pair[0], pair[0]);
    trip->socket = pair[1];
    return true;
}

static void hear_node(void *context, enum tunnel_kind kind, uint32_t id, struct stream *stream,
                      blob body)
{
    struct visit *visit = context;

    (void)stream;
    if (visit->is_answered || id != STREAM_ID)
        return;
    visit->is_answered = true;
    if (kind == TUNNEL_OPEN) {
        visit->trip->outcome = take_passage(visit, body) ? TRIP_DONE : TRIP_FAILED;
    } else {
        visit->trip->outcome = TRIP_WAY_CLOSED;
        error_set(&visit->trip->error, "%.*s", (int)MAX(body.len, 1) - 1, body.data + 1);
    }
}

/* Returns false once it is recalled. */
static bool step(struct visit *visit)
{
    zmq_pollitem_t own[TUNNEL_OWN_ITEMS] = {{.fd = visit->trip->stop_fd, .events = ZMQ_POLLIN},
                                            {.fd = -1}};

    tunnel_step(&visit->tunnel, own, NEVER_US);
    return !own[0].revents;
}

/* Until either end has let go, and then hands over the last that came. */
static void carry_tasks(struct visit *visit)
{
    struct tunnel *tunnel = &visit->tunnel;

    while (tunnel->streams.len && !tunnel->is_over && !tunnel->streams.items[0]->in_is_over)
        if (!step(visit))
            return;

    struct stream *stream = tunnel->streams.len ? tunnel->streams.items[0] : NULL;
    struct pollfd fds[] = {{stream ? stream->out_fd : -1, POLLOUT}, {visit->trip->stop_fd, POLLIN}};

    visit->trip->was_cut = !stream || !stream->out_is_over;
    while (stream && stream->written < stream->unwritten.len && poll(fds, 2, -1) > 0 &&
           !fds[1].revents) {
        ssize_t put = send(stream->out_fd, stream->unwritten.data + stream->written,
                           stream->unwritten.len - stream->written, MSG_NOSIGNAL);

        if (put < 0 && errno != EAGAIN)
            break;
        stream->written += (size_t)MAX(put, 0);
    }
}

static void ask_for_way(struct visit *visit)
{
    struct trip *trip = visit->trip;
    const struct trip_order *order = &trip->order;
    StreamRequest request = STREAM_REQUEST__INIT;

    trip->is_on_this_host = visit->tunnel.is_to_own_network;
    trip->way = order->may_share_memory && trip->is_on_this_host ? WAY__WAY_RING
                : order->may_send_datagrams                      ? WAY__WAY_DATAGRAMS
                : order->may_tunnel                              ? WAY__WAY_TUNNEL
                                                                 : WAY__WAY_NONE;
    if (!trip->way) {
        trip->way = WAY__WAY_RING;
        trip->outcome = TRIP_WAY_CLOSED;
        error_set(&trip->error, "it runs on another host, or in another network namespace");
        return;
    }
    request.way = trip->way;
    request.service = (char *)order->service;
    tunnel_send(&visit->tunnel, TUNNEL_OPEN, STREAM_ID, codec_pack(&trip->arena, &request));
    trip->outcome = TRIP_TOO_LATE;
    while (!visit->is_answered && !visit->tunnel.is_over && step(visit))
        continue;
}

static void visit_replica(struct trip *trip, struct client *client)
{
    struct visit visit = {trip, {.hear = hear_node, .context = &visit}};
    JobRef ref = JOB_REF__INIT;

    ref.id = trip->order.job_id;

    enum knock_result result =
        client_knock(client, &ref, &visit.tunnel,
                     trip->order.may_send_datagrams ? KNOCK_WANTS_DATAGRAMS : 0, &trip->error);

    trip->outcome = result == KNOCK_ENDED ? TRIP_TOO_LATE : TRIP_FAILED;
    if (result != KNOCK_OPEN)
        return;
    ask_for_way(&visit);
    report(trip);
    carry_tasks(&visit);
    tunnel_free(&visit.tunnel);
}

static void *run(void *context)
{
    struct trip *trip = context;
    struct client client;

    if (client_open(&client, &trip->error)) {
        client.interrupt_fd = trip->stop_fd;
        client.patient = trip->order.is_patient;
        if (client_connect(&client, &trip->error) ||
            (client.patient && !client.link.rejected && client_reconnect(&client, &trip->error)))
            (trip->order.job_id ? visit_replica : list_replicas)(trip, &client);
    }
    report(trip);
    client_close(&client);
    trip->has_ended = true;
    eventfd_write(trip->order.bell, 1);
    return NULL;
}

struct trip *trip_start(struct trip_order order)
{
    struct trip *trip = xcalloc(1, sizeof(*trip));

    *trip = (struct trip){order, .stop_fd = eventfd(0, EFD_CLOEXEC), .socket = -1};

    sigset_t before = signals_block_all();
    int cause = trip->stop_fd < 0 ? errno : pthread_create(&trip->thread, NULL, run, trip);

    signals_restore(&before);
    if (cause) {
        error_set(&trip->error, "cannot start a thread: %s", strerror(cause));
        close_once(&trip->stop_fd);
        trip->has_ended = true;
        report(trip);
    }
    return trip;
}

void trip_recall(struct trip *trip)
{
    eventfd_write(trip->stop_fd, 1);
}

void trip_free(struct trip *trip)
{
    if (trip->stop_fd >= 0)
        pthread_join(trip->thread, NULL);
    close_once(&trip->stop_fd);
    close_once(&trip->socket);
    arena_free(&trip->arena);
    free(trip);
}

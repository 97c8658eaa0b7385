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

/* What a call's thread needs while it asks a replica's node for a route. */
struct route_call {
    struct broker_call *call;
    struct tunnel tunnel;
    bool is_answered;
};

static void report(struct broker_call *call)
{
    call->has_reported = true;
    eventfd_write(call->request.wakeup_fd, 1);
}

static void list_replicas(struct broker_call *call, struct client *client)
{
    Name name = NAME__INIT;

    name.name = (char *)call->request.service;

    const Message *reply =
        client_ask(client, &call->arena, MESSAGE_OF(FIND_SERVICE, find_service, &name),
                   MESSAGE__BODY_JOBS, &call->error);

    call->outcome = reply ? BROKER_CALL_DONE : BROKER_CALL_FAILED;
    call->replicas = reply ? reply->jobs : NULL;
    call->own_site = arena_strdup(&call->arena, client->member.identity.site->name);
}

static bool take_task_route(struct route_call *route_call, blob body)
{
    struct broker_call *call = route_call->call;
    const TaskRoute *task_route = codec_unpack(&call->arena, &task_route__descriptor, body);
    int pair[2];

    if (!task_route || task_route->grant.len != sizeof(struct access_token) ||
        (call->transport == TRANSPORT__TRANSPORT_DATAGRAMS &&
         task_route->reliable_udp_secret.len != sizeof(struct reliable_udp_secret)))
        return FAIL(&call->error, "its node's answer is not understood; upgrade gpool");
    call->task_route = task_route;
    if (call->transport != TRANSPORT__TRANSPORT_TUNNEL)
        return true;
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, pair) != 0)
        return FAIL(&call->error, "cannot make a socket: %s", strerror(errno));
    tunnel_add(&route_call->tunnel, STREAM_ID, STREAM_TASKS, pair[0], pair[0]);
    call->socket = pair[1];
    return true;
}

static void on_node_frame(void *context, enum tunnel_kind kind, uint32_t id, struct stream *stream,
                          blob body)
{
    struct route_call *route_call = context;

    (void)stream;
    if (route_call->is_answered || id != STREAM_ID)
        return;
    route_call->is_answered = true;
    if (kind == TUNNEL_OPEN) {
        route_call->call->outcome =
            take_task_route(route_call, body) ? BROKER_CALL_DONE : BROKER_CALL_FAILED;
    } else {
        route_call->call->outcome = BROKER_CALL_TRANSPORT_CLOSED;
        error_set(&route_call->call->error, "%.*s", (int)MAX(body.len, 1) - 1, body.data + 1);
    }
}

/* Waits for traffic on the tunnel, and moves it. Returns false once the call is cancelled. */
static bool step(struct route_call *route_call)
{
    zmq_pollitem_t own[TUNNEL_OWN_ITEMS] = {{.fd = route_call->call->stop_fd, .events = ZMQ_POLLIN},
                                            {.fd = -1}};

    tunnel_step(&route_call->tunnel, own, NEVER_US);
    return !own[0].revents;
}

/* Carries the tunnel until either end closes it, and then delivers the last bytes that came. */
static void carry_tasks(struct route_call *route_call)
{
    struct tunnel *tunnel = &route_call->tunnel;

    while (tunnel->streams.len && !tunnel->is_over && !tunnel->streams.items[0]->in_is_over)
        if (!step(route_call))
            return;

    struct stream *stream = tunnel->streams.len ? tunnel->streams.items[0] : NULL;
    struct pollfd fds[] = {{stream ? stream->out_fd : -1, POLLOUT},
                           {route_call->call->stop_fd, POLLIN}};

    route_call->call->was_cut = !stream || !stream->out_is_over;
    while (stream && stream->written < stream->unwritten.len && poll(fds, 2, -1) > 0 &&
           !fds[1].revents) {
        ssize_t put = send(stream->out_fd, stream->unwritten.data + stream->written,
                           stream->unwritten.len - stream->written, MSG_NOSIGNAL);

        if (put < 0 && errno != EAGAIN)
            break;
        stream->written += (size_t)MAX(put, 0);
    }
}

static void ask_for_transport(struct route_call *route_call)
{
    struct broker_call *call = route_call->call;
    const struct broker_call_request *request = &call->request;
    StreamRequest stream_request = STREAM_REQUEST__INIT;

    call->is_on_this_host = route_call->tunnel.is_to_own_network;
    call->transport = request->may_share_memory && call->is_on_this_host ? TRANSPORT__TRANSPORT_RING
                      : request->may_send_datagrams ? TRANSPORT__TRANSPORT_DATAGRAMS
                      : request->may_tunnel         ? TRANSPORT__TRANSPORT_TUNNEL
                                                    : TRANSPORT__TRANSPORT_NONE;
    if (!call->transport) {
        call->transport = TRANSPORT__TRANSPORT_RING;
        call->outcome = BROKER_CALL_TRANSPORT_CLOSED;
        error_set(&call->error, "it runs on another host, or in another network namespace");
        return;
    }
    stream_request.transport = call->transport;
    stream_request.service = (char *)request->service;
    tunnel_send(&route_call->tunnel, TUNNEL_OPEN, STREAM_ID,
                codec_pack(&call->arena, &stream_request));
    call->outcome = BROKER_CALL_TOO_LATE;
    while (!route_call->is_answered && !route_call->tunnel.is_over && step(route_call))
        continue;
}

static void request_route(struct broker_call *call, struct client *client)
{
    struct route_call route_call = {call, {.on_control = on_node_frame, .context = &route_call}};
    JobRef ref = JOB_REF__INIT;

    ref.id = call->request.job_id;

    enum tunnel_result result = client_open_tunnel(
        client, &ref, call->request.service, &route_call.tunnel,
        call->request.may_send_datagrams ? TUNNEL_WANTS_DATAGRAMS : 0, &call->error);

    call->outcome = result == TUNNEL_JOB_ENDED ? BROKER_CALL_TOO_LATE : BROKER_CALL_FAILED;
    if (result != TUNNEL_OPENED)
        return;
    ask_for_transport(&route_call);
    report(call);
    carry_tasks(&route_call);
    tunnel_free(&route_call.tunnel);
}

static void *run(void *context)
{
    struct broker_call *call = context;
    struct client client;

    if (client_open(&client, &call->error)) {
        client.interrupt_fd = call->stop_fd;
        client.patient = call->request.waits_for_broker;
        if (client_connect(&client, &call->error) ||
            (client.patient && !client.connection.rejected &&
             client_reconnect(&client, &call->error)))
            (call->request.job_id ? request_route : list_replicas)(call, &client);
    }
    report(call);
    client_close(&client);
    call->has_ended = true;
    eventfd_write(call->request.wakeup_fd, 1);
    return NULL;
}

struct broker_call *broker_call_start(struct broker_call_request request)
{
    struct broker_call *call = xcalloc(1, sizeof(*call));

    *call = (struct broker_call){request, .stop_fd = eventfd(0, EFD_CLOEXEC), .socket = -1};

    sigset_t old_mask = signals_block_all();
    int cause = call->stop_fd < 0 ? errno : pthread_create(&call->thread, NULL, run, call);

    signals_restore(&old_mask);
    if (cause) {
        error_set(&call->error, "cannot start a thread: %s", strerror(cause));
        close_once(&call->stop_fd);
        call->has_ended = true;
        report(call);
    }
    return call;
}

void broker_call_cancel(struct broker_call *call)
{
    eventfd_write(call->stop_fd, 1);
}

void broker_call_free(struct broker_call *call)
{
    if (call->stop_fd >= 0)
        pthread_join(call->thread, NULL);
    close_once(&call->stop_fd);
    close_once(&call->socket);
    arena_free(&call->arena);
    free(call);
}

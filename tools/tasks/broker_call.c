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
    struct broker_call *call;
    struct tunnel tunnel;
    bool is_answered;
};

static void report(struct broker_call *call)
{
    call->has_reported = true;
    eventfd_write(call->order.bell, 1);
}

static void list_replicas(struct broker_call *call, struct client *client)
{
    Name name = NAME__INIT;

    name.name = (char *)call->order.service;

    const Message *reply =
        client_ask(client, &call->arena, MESSAGE_OF(FIND_SERVICE, find_service, &name),
                   MESSAGE__BODY_JOBS, &call->error);

    call->outcome = reply ? BROKER_CALL_DONE : BROKER_CALL_FAILED;
    call->replicas = reply ? reply->jobs : NULL;
    call->own_site = arena_strdup(&call->arena, client->member.identity.site->name);
}

static bool take_task_route(struct visit *visit, blob body)
{
    struct broker_call *call = visit->call;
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
    tunnel_add(&visit->tunnel, STREAM_ID, STREAM_TASKS, pair[0], pair[0]);
    call->socket = pair[1];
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
        visit->call->outcome = take_task_route(visit, body) ? BROKER_CALL_DONE : BROKER_CALL_FAILED;
    } else {
        visit->call->outcome = BROKER_CALL_TRANSPORT_CLOSED;
        error_set(&visit->call->error, "%.*s", (int)MAX(body.len, 1) - 1, body.data + 1);
    }
}

/* Returns false once it is recalled. */
static bool step(struct visit *visit)
{
    zmq_pollitem_t own[TUNNEL_OWN_ITEMS] = {{.fd = visit->call->stop_fd, .events = ZMQ_POLLIN},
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
    struct pollfd fds[] = {{stream ? stream->out_fd : -1, POLLOUT}, {visit->call->stop_fd, POLLIN}};

    visit->call->was_cut = !stream || !stream->out_is_over;
    while (stream && stream->written < stream->unwritten.len && poll(fds, 2, -1) > 0 &&
           !fds[1].revents) {
        ssize_t put = send(stream->out_fd, stream->unwritten.data + stream->written,
                           stream->unwritten.len - stream->written, MSG_NOSIGNAL);

        if (put < 0 && errno != EAGAIN)
            break;
        stream->written += (size_t)MAX(put, 0);
    }
}

static void ask_for_transport(struct visit *visit)
{
    struct broker_call *call = visit->call;
    const struct broker_call_request *order = &call->order;
    StreamRequest request = STREAM_REQUEST__INIT;

    call->is_on_this_host = visit->tunnel.is_to_own_network;
    call->transport = order->may_share_memory && call->is_on_this_host ? TRANSPORT__TRANSPORT_RING
                      : order->may_send_datagrams ? TRANSPORT__TRANSPORT_DATAGRAMS
                      : order->may_tunnel         ? TRANSPORT__TRANSPORT_TUNNEL
                                                  : TRANSPORT__TRANSPORT_NONE;
    if (!call->transport) {
        call->transport = TRANSPORT__TRANSPORT_RING;
        call->outcome = BROKER_CALL_TRANSPORT_CLOSED;
        error_set(&call->error, "it runs on another host, or in another network namespace");
        return;
    }
    request.transport = call->transport;
    request.service = (char *)order->service;
    tunnel_send(&visit->tunnel, TUNNEL_OPEN, STREAM_ID, codec_pack(&call->arena, &request));
    call->outcome = BROKER_CALL_TOO_LATE;
    while (!visit->is_answered && !visit->tunnel.is_over && step(visit))
        continue;
}

static void visit_replica(struct broker_call *call, struct client *client)
{
    struct visit visit = {call, {.on_control = hear_node, .context = &visit}};
    JobRef ref = JOB_REF__INIT;

    ref.id = call->order.job_id;

    enum tunnel_result result = client_open_tunnel(
        client, &ref, &visit.tunnel, call->order.may_send_datagrams ? TUNNEL_WANTS_DATAGRAMS : 0,
        &call->error);

    call->outcome = result == TUNNEL_JOB_ENDED ? BROKER_CALL_TOO_LATE : BROKER_CALL_FAILED;
    if (result != TUNNEL_OPENED)
        return;
    ask_for_transport(&visit);
    report(call);
    carry_tasks(&visit);
    tunnel_free(&visit.tunnel);
}

static void *run(void *context)
{
    struct broker_call *call = context;
    struct client client;

    if (client_open(&client, &call->error)) {
        client.interrupt_fd = call->stop_fd;
        client.patient = call->order.is_patient;
        if (client_connect(&client, &call->error) ||
            (client.patient && !client.connection.rejected &&
             client_reconnect(&client, &call->error)))
            (call->order.job_id ? visit_replica : list_replicas)(call, &client);
    }
    report(call);
    client_close(&client);
    call->has_ended = true;
    eventfd_write(call->order.bell, 1);
    return NULL;
}

struct broker_call *broker_call_start(struct broker_call_request order)
{
    struct broker_call *call = xcalloc(1, sizeof(*call));

    *call = (struct broker_call){order, .stop_fd = eventfd(0, EFD_CLOEXEC), .socket = -1};

    sigset_t before = signals_block_all();
    int cause = call->stop_fd < 0 ? errno : pthread_create(&call->thread, NULL, run, call);

    signals_restore(&before);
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

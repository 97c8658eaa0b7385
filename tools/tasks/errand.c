#include "tools/tasks/errand.h"

#include <errno.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/process.h"
#include "proto/tasks/grant.h"
#include "tools/client/knock.h"

enum {
    STREAM_ID = 1
};

struct visit {
    struct errand *errand;
    struct tunnel tunnel;
    bool is_answered;
};

static void report(struct errand *errand)
{
    errand->has_reported = true;
    eventfd_write(errand->order.bell, 1);
}

static void list_replicas(struct errand *errand, struct client *client)
{
    Name name = NAME__INIT;

    name.name = (char *)errand->order.service;

    const Message *reply =
        client_ask(client, &errand->arena, MESSAGE_OF(FIND_SERVICE, find_service, &name),
                   MESSAGE__BODY_JOBS, &errand->error);

    errand->outcome = reply ? ERRAND_DONE : ERRAND_FAILED;
    errand->replicas = reply ? reply->jobs : NULL;
    errand->own_site = arena_strdup(&errand->arena, client->member.identity.site->name);
}

static bool take_passage(struct visit *visit, blob body)
{
    struct errand *errand = visit->errand;
    const Passage *passage = codec_unpack(&errand->arena, &passage__descriptor, body);
    int pair[2];

    if (!passage || passage->grant.len != sizeof(struct grant) ||
        (errand->way == WAY__WAY_DATAGRAMS &&
         passage->flow_secret.len != sizeof(struct flow_secret)))
        return FAIL(&errand->error, "its node's answer is not understood; upgrade gpool");
    errand->passage = passage;
    if (errand->way != WAY__WAY_TUNNEL)
        return true;
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, pair) != 0)
        return FAIL(&errand->error, "cannot make a socket: %s", strerror(errno));
    tunnel_add(&visit->tunnel, STREAM_ID, STREAM_TASKS, pair[0], pair[0]);
    errand->socket = pair[1];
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
        visit->errand->outcome = take_passage(visit, body) ? ERRAND_DONE : ERRAND_FAILED;
    } else {
        visit->errand->outcome = ERRAND_WAY_CLOSED;
        error_set(&visit->errand->error, "%.*s", (int)MAX(body.len, 1) - 1, body.data + 1);
    }
}

/* Returns false once it is recalled. */
static bool step(struct visit *visit)
{
    zmq_pollitem_t own[TUNNEL_OWN_ITEMS] = {{.fd = visit->errand->stop_fd, .events = ZMQ_POLLIN},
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
    struct pollfd fds[] = {{stream ? stream->out_fd : -1, POLLOUT},
                           {visit->errand->stop_fd, POLLIN}};

    visit->errand->was_cut = !stream || !stream->out_is_over;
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
    struct errand *errand = visit->errand;
    const struct errand_order *order = &errand->order;
    StreamRequest request = STREAM_REQUEST__INIT;

    errand->is_on_this_host = visit->tunnel.is_to_own_network;
    errand->way = order->may_share_memory && errand->is_on_this_host ? WAY__WAY_RING
                  : order->may_send_datagrams                        ? WAY__WAY_DATAGRAMS
                  : order->may_tunnel                                ? WAY__WAY_TUNNEL
                                                                     : WAY__WAY_NONE;
    if (!errand->way) {
        errand->way = WAY__WAY_RING;
        errand->outcome = ERRAND_WAY_CLOSED;
        error_set(&errand->error, "it runs on another host, or in another network namespace");
        return;
    }
    request.way = errand->way;
    request.service = (char *)order->service;
    tunnel_send(&visit->tunnel, TUNNEL_OPEN, STREAM_ID, codec_pack(&errand->arena, &request));
    errand->outcome = ERRAND_TOO_LATE;
    while (!visit->is_answered && !visit->tunnel.is_over && step(visit))
        continue;
}

static void visit_replica(struct errand *errand, struct client *client)
{
    struct visit visit = {errand, {.hear = hear_node, .context = &visit}};
    JobRef ref = JOB_REF__INIT;

    ref.id = errand->order.job_id;

    enum knock_result result =
        client_knock(client, &ref, &visit.tunnel,
                     errand->order.may_send_datagrams ? KNOCK_WANTS_DATAGRAMS : 0, &errand->error);

    errand->outcome = result == KNOCK_ENDED ? ERRAND_TOO_LATE : ERRAND_FAILED;
    if (result != KNOCK_OPEN)
        return;
    ask_for_way(&visit);
    report(errand);
    carry_tasks(&visit);
    tunnel_free(&visit.tunnel);
}

static void *run(void *context)
{
    struct errand *errand = context;
    struct client client;

    if (client_open(&client, &errand->error)) {
        client.interrupt_fd = errand->stop_fd;
        client.patient = errand->order.is_patient;
        if (client_connect(&client, &errand->error) ||
            (client.patient && !client.link.rejected && client_reconnect(&client, &errand->error)))
            (errand->order.job_id ? visit_replica : list_replicas)(errand, &client);
    }
    report(errand);
    client_close(&client);
    errand->has_ended = true;
    eventfd_write(errand->order.bell, 1);
    return NULL;
}

struct errand *errand_start(struct errand_order order)
{
    struct errand *errand = xcalloc(1, sizeof(*errand));

    *errand = (struct errand){order, .stop_fd = eventfd(0, EFD_CLOEXEC), .socket = -1};

    sigset_t before = signals_block_all();
    int cause = errand->stop_fd < 0 ? errno : pthread_create(&errand->thread, NULL, run, errand);

    signals_restore(&before);
    if (cause) {
        error_set(&errand->error, "cannot start a thread: %s", strerror(cause));
        close_once(&errand->stop_fd);
        errand->has_ended = true;
        report(errand);
    }
    return errand;
}

void errand_recall(struct errand *errand)
{
    eventfd_write(errand->stop_fd, 1);
}

void errand_free(struct errand *errand)
{
    if (errand->stop_fd >= 0)
        pthread_join(errand->thread, NULL);
    close_once(&errand->stop_fd);
    close_once(&errand->socket);
    arena_free(&errand->arena);
    free(errand);
}

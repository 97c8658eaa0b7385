/* gpool forward: relays connections to a local port through a tunnel to a job's node. */
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <string.h>
#include <sys/socket.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/os/daemon.h"
#include "base/os/loopback.h"
#include "tools/client/tunnel.h"
#include "tools/gpool/commands.h"
#include "tools/print/json_out.h"
#include "tools/submit/arguments.h"

struct forwarding {
    struct context *context;
    int fd;
    int wanted_port; /* the value of --local, or -1 */
    uint16_t local_port;
    uint32_t last_id;
    StreamRequest request;
};

static bool listen_at(struct forwarding *forwarding, uint16_t port)
{
    forwarding->local_port = port;
    forwarding->fd = loopback_listen(&forwarding->local_port);
    return forwarding->fd >= 0 ||
           FAIL(&forwarding->context->error,
                "cannot listen on port %u here: %s; choose another with --local", port,
                strerror(errno));
}

/*
 * Listens on --local, or else on the job's port number, or else on a free port. On the job's own
 * node that number is avoided: we would take the port from the job, and forward it to ourselves.
 */
static bool listen_here(struct forwarding *forwarding, const struct tunnel *tunnel)
{
    if (forwarding->wanted_port >= 0)
        return listen_at(forwarding, (uint16_t)forwarding->wanted_port);
    return (!tunnel->is_to_own_network &&
            listen_at(forwarding, (uint16_t)forwarding->request.port)) ||
           listen_at(forwarding, 0);
}

static void accept_connection(struct forwarding *forwarding, struct tunnel *tunnel)
{
    struct sockaddr_in peer = {0};
    struct arena arena = {0};
    int fd = accept4(forwarding->fd, (struct sockaddr *)&peer, &(socklen_t){sizeof(peer)},
                     SOCK_CLOEXEC | SOCK_NONBLOCK);

    if (fd < 0)
        return;
    if (!loopback_peer_is_own(&peer, forwarding->local_port)) {
        log_line("refused a connection that is not from your account");
        close(fd);
        return;
    }
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    tunnel_add(tunnel, ++forwarding->last_id, STREAM_SOCKET, fd, fd);
    tunnel_send(tunnel, TUNNEL_OPEN, forwarding->last_id, codec_pack(&arena, &forwarding->request));
    arena_free(&arena);
}

static void on_node_frame(void *context, enum tunnel_kind kind, uint32_t id, struct stream *stream,
                          blob body)
{
    (void)context;
    (void)id;
    if (kind == TUNNEL_CLOSE && stream && body.len > 1)
        log_line("%.*s", (int)body.len - 1, (const char *)body.data + 1);
}

static void relay_connections(struct forwarding *forwarding, struct tunnel *tunnel)
{
    struct client *client = &forwarding->context->client;

    /*
     * Send an empty frame, because the node's tunnel helper gives up unless one comes soon, and the
     * user may not connect for a long time.
     */
    tunnel_send(tunnel, TUNNEL_END, 0, (blob){0});
    while (!tunnel->is_over && !client->interrupted) {
        /*
         * Stay below the limit, because the node may still count a few streams that have ended
         * here.
         */
        bool has_room = tunnel->streams.len < TUNNEL_MOST_STREAMS - TUNNEL_MOST_STREAMS / 6;
        zmq_pollitem_t own[TUNNEL_OWN_ITEMS] = {
            {.fd = has_room ? forwarding->fd : -1, .events = ZMQ_POLLIN},
            {.fd = client->interrupt_fd, .events = ZMQ_POLLIN}};

        tunnel_step(tunnel, own, NEVER_US);
        if (own[0].revents)
            accept_connection(forwarding, tunnel);
        client->interrupted = own[1].revents;
    }
}

static void print_address(const struct forwarding *forwarding, bool as_json)
{
    if (as_json)
        json_print(json_pack("{sssi}", "host", "127.0.0.1", "port", forwarding->local_port));
    else
        printf("127.0.0.1:%u\n", forwarding->local_port);
    fflush(stdout);
    log_line("forwarding that address to port %u on the job's node, until you press Ctrl-C or the "
             "job ends",
             forwarding->request.port);
}

static int forward(struct forwarding *forwarding, const JobRef *ref, bool as_json)
{
    struct context *context = forwarding->context;
    struct tunnel tunnel = {.on_control = on_node_frame};
    enum tunnel_result result;

    context->client.interrupt_fd = daemon_stop_signals();
    while ((result = client_open_tunnel(&context->client, ref, NULL, &tunnel,
                                        TUNNEL_MENTIONS_WAITING, &context->error)) ==
           TUNNEL_OPENED) {
        bool is_first = forwarding->fd < 0;
        bool listens = !is_first || listen_here(forwarding, &tunnel);

        if (listens && is_first)
            print_address(forwarding, as_json);
        if (listens)
            relay_connections(forwarding, &tunnel);
        tunnel_free(&tunnel);
        if (tunnel.was_tampered_with)
            error_set(&context->error, TUNNEL_WAS_TAMPERED_WITH);
        if (!listens || tunnel.was_tampered_with || context->client.interrupted ||
            !client_reconnect(&context->client, &context->error))
            break;
    }
    if (context->client.interrupted)
        return EXIT_SUCCESS;
    context_fail(context);
    return result == TUNNEL_JOB_ENDED && forwarding->fd >= 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}

int command_forward(struct context *context, int argc, char **argv)
{
    enum {
        LOCAL,
        JSON,
        FLAG_COUNT
    };
    static const struct flag flags[FLAG_COUNT] = {
        [LOCAL] = {"local", 0, "PORT",
                   "the port on this machine (default: the same, or else a free one)"},
        [JSON] = JSON_FLAG,
    };
    static const struct usage usage = {
        "gpool forward",
        "ID PORT [--local PORT]",
        "Forward a local port to a port on the loopback address of your job's node, and print the\n"
        "local address. Only your own account can connect to it.",
        "gpool forward 12 8888",
        flags,
        FLAG_COUNT};
    const char *values[FLAG_COUNT] = {0};
    char **words = flags_parse(&usage, argc, argv, values, 2, 2).words;
    struct forwarding forwarding = {context, -1, .request = STREAM_REQUEST__INIT};
    JobRef ref = job_ref_parse(&usage, words[0]);
    uint32_t local_port = 0;

    if (!parse_count(words[1], 1, UINT16_MAX, &forwarding.request.port, &context->error))
        usage_error(&usage, "PORT: %s", context->error.text);
    if (values[LOCAL] && !parse_count(values[LOCAL], 0, UINT16_MAX, &local_port, &context->error))
        usage_bad_value(&usage, LOCAL, &context->error);
    forwarding.wanted_port = values[LOCAL] ? (int)local_port : -1;
    return context_client(context) &&
                   client_has_own_key(&context->client, "forward a port", &context->error)
               ? forward(&forwarding, &ref, values[JSON])
               : context_fail(context);
}

/* gpool forward. */
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <string.h>
#include <sys/socket.h>

#include "base/clock.h"
#include "base/daemon.h"
#include "base/log.h"
#include "tools/client/knock.h"
#include "tools/gpool/command.h"
#include "tools/print/json.h"

enum {
    MOST_WAITING = 128
};

struct forwarding {
    struct context *context;
    int fd;
    int wanted_port; /* -1 if none was named */
    uint16_t local_port;
    uint32_t last_id;
    StreamRequest request;
};

static bool listen_at(struct forwarding *forwarding, uint16_t port)
{
    struct sockaddr_in address = {AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}};

    forwarding->fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    /* Which lets a connection that has just closed not hold the port. */
    setsockopt(forwarding->fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
    if (bind(forwarding->fd, (struct sockaddr *)&address, sizeof(address)) != 0 ||
        listen(forwarding->fd, MOST_WAITING) != 0 ||
        getsockname(forwarding->fd, (struct sockaddr *)&address, &(socklen_t){sizeof(address)}) !=
            0) {
        error_set(&forwarding->context->error,
                  "cannot listen on port %u here: %s; give another --local", port, strerror(errno));
        close_once(&forwarding->fd);
    }
    forwarding->local_port = ntohs(address.sin_port);
    return forwarding->fd >= 0;
}

/* On the job's own node the same port would be taken from the job, and lead back here. */
static bool listen_here(struct forwarding *forwarding, const struct tunnel *tunnel)
{
    if (forwarding->wanted_port >= 0)
        return listen_at(forwarding, (uint16_t)forwarding->wanted_port);
    return (!tunnel->is_to_own_network &&
            listen_at(forwarding, (uint16_t)forwarding->request.port)) ||
           listen_at(forwarding, 0);
}

/* Other accounts of this machine can dial loopback too. The kernel's tables say whose a socket is.
 */
static bool is_own(const struct sockaddr_in *peer, uint16_t local_port)
{
    static const char *const tables[] = {"/proc/net/tcp", "/proc/net/tcp6"};
    enum {
        NEAR_FIELD = 1,
        FAR_FIELD,
        UID_FIELD = 7,
        INODE_FIELD = 9
    };
    char line[512], near[16], far[16];
    bool found = false;

    snprintf(near, sizeof(near), "%08X:%04X", peer->sin_addr.s_addr, ntohs(peer->sin_port));
    snprintf(far, sizeof(far), "%08X:%04X", htonl(INADDR_LOOPBACK), local_port);
    for (size_t i = 0; i < ARRAY_LEN(tables) && !found; i++) {
        FILE *table = fopen(tables[i], "re");

        while (table && !found && fgets(line, sizeof(line), table)) {
            char *fields[INODE_FIELD + 1] = {0}, *rest = NULL;

            for (size_t at = 0; at <= INODE_FIELD; at++)
                fields[at] = strtok_r(at ? NULL : line, " ", &rest);
            /* One that its owner has closed has no inode, and shows as root's. */
            found = fields[INODE_FIELD] && strstr(fields[NEAR_FIELD], near) &&
                    strstr(fields[FAR_FIELD], far) &&
                    strtoul(fields[UID_FIELD], NULL, 10) == geteuid() &&
                    strtoul(fields[INODE_FIELD], NULL, 10);
        }
        if (table)
            fclose(table);
    }
    return found;
}

static void take_connection(struct forwarding *forwarding, struct tunnel *tunnel)
{
    struct sockaddr_in peer = {0};
    struct arena arena = {0};
    int fd = accept4(forwarding->fd, (struct sockaddr *)&peer, &(socklen_t){sizeof(peer)},
                     SOCK_CLOEXEC | SOCK_NONBLOCK);

    if (fd < 0)
        return;
    if (!is_own(&peer, forwarding->local_port)) {
        log_line("refused a connection that is not from your account");
        close(fd);
        return;
    }
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    tunnel_add(tunnel, ++forwarding->last_id, STREAM_SOCKET, fd, fd);
    tunnel_send(tunnel, TUNNEL_OPEN, forwarding->last_id, codec_pack(&arena, &forwarding->request));
    arena_free(&arena);
}

static void hear_node(void *context, enum tunnel_kind kind, uint32_t id, struct stream *stream,
                      blob body)
{
    (void)context;
    (void)id;
    if (kind == TUNNEL_CLOSE && stream && body.len > 1)
        log_line("%.*s", (int)body.len - 1, (const char *)body.data + 1);
}

static void carry(struct forwarding *forwarding, struct tunnel *tunnel)
{
    struct client *client = &forwarding->context->client;

    /* The porter waits for a first frame, however long the first connection takes. */
    tunnel_send(tunnel, TUNNEL_END, 0, (blob){0});
    while (!tunnel->is_over && !client->interrupted) {
        /* The node may still hold a few that are over here. */
        bool has_room = tunnel->streams.len < TUNNEL_MOST_STREAMS - TUNNEL_MOST_STREAMS / 6;
        zmq_pollitem_t own[TUNNEL_OWN_ITEMS] = {
            {.fd = has_room ? forwarding->fd : -1, .events = ZMQ_POLLIN},
            {.fd = client->interrupt_fd, .events = ZMQ_POLLIN}};

        tunnel_step(tunnel, own, NEVER_US);
        if (own[0].revents)
            take_connection(forwarding, tunnel);
        client->interrupted = own[1].revents;
    }
}

static void announce(const struct forwarding *forwarding, bool as_json)
{
    if (as_json)
        json_print(json_pack("{sssi}", "host", "127.0.0.1", "port", forwarding->local_port));
    else
        printf("127.0.0.1:%u\n", forwarding->local_port);
    fflush(stdout);
    log_line("that leads to port %u of the job's node, until Ctrl-C or the job's end",
             forwarding->request.port);
}

static int forward(struct forwarding *forwarding, const JobRef *ref, bool as_json)
{
    struct context *context = forwarding->context;
    struct tunnel tunnel = {.hear = hear_node};
    enum knock_result result;

    context->client.interrupt_fd = daemon_stop_signals();
    while ((result = client_knock(&context->client, ref, &tunnel, KNOCK_MENTIONS_WAITING,
                                  &context->error)) == KNOCK_OPEN) {
        bool is_first = forwarding->fd < 0;
        bool listens = !is_first || listen_here(forwarding, &tunnel);

        if (listens && is_first)
            announce(forwarding, as_json);
        if (listens)
            carry(forwarding, &tunnel);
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
    return result == KNOCK_ENDED && forwarding->fd >= 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}

int command_forward(struct context *context, int argc, char **argv)
{
    enum {
        LOCAL,
        JSON,
        FLAG_COUNT
    };
    static const struct flag flags[FLAG_COUNT] = {
        [LOCAL] = {"local", 0, "PORT", "the port here (the same, or else a free one)"},
        [JSON] = JSON_FLAG,
    };
    static const struct usage usage = {
        "gpool forward",
        "ID PORT [--local PORT]",
        "Make a port on the loopback of your job's node appear here, and print its address.\nOnly "
        "your own account can connect to it.",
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

/*
 * gpool-tunnel: the node's end of one tunnel to a job. It asks the job's supervisor for a terminal
 * or for the job's standard input, dials ports on this machine under the job's account, and leads
 * to a replica's executor. It ends with the tunnel, or with the job.
 */
#include <fcntl.h>
#include <inttypes.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "base/log.h"
#include "base/os/abstract_socket.h"
#include "base/os/fd_passing.h"
#include "base/os/privileges.h"
#include "base/os/process.h"
#include "proto/auth/membership.h"
#include "proto/model/job_spec.h"
#include "proto/net/tunnel.h"
#include "worker/ipc/terminal.h"
#include "worker/libexec/tunnel/task_route.h"
#include "worker/sandbox/namespaces.h"

#define DOOR_PATIENCE_US (3 * SECOND_US)
/* A knock can be replayed, but only its author can send a first frame. */
#define OWNER_PATIENCE_US (30 * SECOND_US)
enum {
    DOOR_RETRY_MS = 2
};

struct tunnel_helper {
    struct tunnel_helper_request config;
    struct tunnel tunnel;
    struct task_route_request task_route;
    int door_fd;
    int socket_source; /* for a job in a sandbox, whose loopback is its own; or -1 */
    int errors_fd;     /* the write end of the pipe for a shell's standard error, or -1 */
    bool wants_terminal, has_status;
    int status;
};

/* The supervisor opens it a moment after it is asked to. */
static int dial_door(const struct tunnel_helper_request *config, bool *is_full, pid_t *sandbox_init)
{
    struct terminal_reply greeting = {0};
    struct ucred peer;
    int fd;

    for (int64_t until_us = clock_steady_us() + DOOR_PATIENCE_US;
         (fd = abstract_connect(config->terminal_address.text, SOCK_SEQPACKET)) < 0;
         poll(NULL, 0, DOOR_RETRY_MS))
        if (clock_steady_us() >= until_us || !signal_process(config->supervisor, 0))
            return -1;
    if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof(peer)}) != 0 ||
        peer.pid != config->supervisor ||
        recv(fd, &greeting, sizeof(greeting), 0) != sizeof(greeting) ||
        (*is_full = greeting.kind == TERMINAL_SERVER_FULL))
        close_once(&fd);
    *sandbox_init = fd >= 0 ? greeting.status : 0;
    return fd;
}

static int dial_port(int source, uint16_t port)
{
    struct sockaddr_in v4 = {AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}};
    struct sockaddr_in6 v6 = {AF_INET6, htons(port), .sin6_addr = IN6ADDR_LOOPBACK_INIT};
    const struct sockaddr *addresses[] = {(struct sockaddr *)&v4, (struct sockaddr *)&v6};

    for (size_t i = 0; i < ARRAY_LEN(addresses); i++) {
        int family = addresses[i]->sa_family;
        int fd = source < 0 ? socket(family, SOCK_STREAM | SOCK_CLOEXEC, 0)
                            : socket_source_take(source, family, SOCK_STREAM);

        setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &(struct timeval){.tv_sec = 2},
                   sizeof(struct timeval));
        setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
        if (connect(fd, addresses[i], i ? sizeof(v6) : sizeof(v4)) == 0 &&
            fcntl(fd, F_SETFL, O_NONBLOCK) == 0)
            return fd;
        close_once(&fd);
    }
    return -1;
}

/* Returns the descriptor that came with it, or -1. */
static int hear_door(int door_fd, struct terminal_reply *reply)
{
    int fd;

    if (!fd_passing_receive(door_fd, reply, sizeof(*reply), 0, &fd))
        *reply = (struct terminal_reply){TERMINAL_SERVER_FULL, .text = TUNNEL_JOB_HAS_ENDED};
    return fd;
}

/* Returns the descriptor to read, or -1. Sets `input_fd` if another one is to be written. */
static int open_terminal(struct tunnel_helper *tunnel_helper, const StreamRequest *asked,
                         int *input_fd, struct error *error)
{
    const Terminal *terminal = asked->terminal ? asked->terminal : &(Terminal)TERMINAL__INIT;
    struct terminal_request request = {asked->attach, !asked->terminal, (uint16_t)terminal->rows,
                                       (uint16_t)terminal->columns};
    struct terminal_reply reply;

    if (tunnel_helper->wants_terminal || asked->command.len >= sizeof(request.command) ||
        blob_has_nul(asked->command)) {
        error_set(error, "a tunnel has one terminal, for a command of under %zu bytes",
                  sizeof(request.command));
        return -1;
    }
    snprintf(request.type, sizeof(request.type), "%s", terminal->type);
    if (asked->command.len)
        memcpy(request.command, asked->command.data, asked->command.len);
    fd_passing_send(tunnel_helper->door_fd, &request, sizeof(request), tunnel_helper->errors_fd);
    close_once(&tunnel_helper->errors_fd);

    int fd = hear_door(tunnel_helper->door_fd, &reply);

    error_set(error, "%.*s", (int)sizeof(reply.text), reply.text);
    if (reply.status == TERMINAL_INPUT_FOLLOWS)
        *input_fd = hear_door(tunnel_helper->door_fd, &reply);
    tunnel_helper->wants_terminal = fd >= 0;
    return fd;
}

static void open_stream(struct tunnel_helper *tunnel_helper, uint32_t id, blob body)
{
    struct error error = {"the request is malformed"};
    struct arena arena = {0};
    const StreamRequest *request = codec_unpack(&arena, &stream_request__descriptor, body);
    int fd = -1, input_fd = -1;

    if (tunnel_helper->config.is_for_delegated_key &&
        (!request || !request->attach || request->port || request->transport)) {
        tunnel_send_close(&tunnel_helper->tunnel, id, EXIT_FAILURE,
                          "a job's credential reaches only the job's own input or terminal");
        arena_free(&arena);
        return;
    }
    if (request && request->transport) {
        task_route_ask(&tunnel_helper->task_route, &tunnel_helper->config, &tunnel_helper->tunnel,
                       id, request);
        arena_free(&arena);
        return;
    }
    if (tunnel_helper->has_status) {
        error_set(&error, "this tunnel's terminal has ended");
    } else if (request && request->port && request->port <= UINT16_MAX) {
        error_set(&error, "nothing listens on port %u of the job's node", request->port);
        fd = dial_port(tunnel_helper->socket_source, (uint16_t)request->port);
    } else if (request && !request->port &&
               (!request->terminal || terminal_validate(request->terminal, &error))) {
        fd = open_terminal(tunnel_helper, request, &input_fd, &error);
    }
    if (fd >= 0 &&
        !tunnel_add(&tunnel_helper->tunnel, id, request->port ? STREAM_SOCKET : STREAM_SHELL, fd,
                    input_fd < 0 ? fd : input_fd)) {
        error_set(&error, "a tunnel carries at most %d connections", TUNNEL_MOST_STREAMS);
        close_once(&fd);
        close_once(&input_fd);
    }
    if (fd < 0)
        tunnel_send_close(&tunnel_helper->tunnel, id, EXIT_FAILURE, error.text);
    arena_free(&arena);
}

static void open_errors(struct tunnel_helper *tunnel_helper, uint32_t id)
{
    int ends[2];

    if (tunnel_helper->errors_fd >= 0 || pipe2(ends, O_CLOEXEC) != 0)
        return;
    tunnel_helper->errors_fd = ends[1];
    fcntl(ends[0], F_SETFL, O_NONBLOCK);
    if (!tunnel_add(&tunnel_helper->tunnel, id, STREAM_SHELL, ends[0], -1))
        close(ends[0]);
}

static void hear_owner(void *context, enum tunnel_kind kind, uint32_t id, struct stream *stream,
                       blob body)
{
    if (kind == TUNNEL_OPEN && !stream)
        open_stream(context, id, body);
    else if (kind == TUNNEL_OPEN_ERRORS && !stream)
        open_errors(context, id);
    else if (kind == TUNNEL_RESIZE && stream && stream->kind == STREAM_SHELL &&
             body.len == 2 * sizeof(uint16_t))
        ioctl(stream->in_fd, TIOCSWINSZ,
              &(struct winsize){(uint16_t)get_big_endian(body.data, 2),
                                (uint16_t)get_big_endian(body.data + 2, 2)});
}

/* Once its process has ended, and all that it wrote is on its way. Ports close at once, since the
 * job's end can no longer be heard. */
static void close_terminal(struct tunnel_helper *tunnel_helper)
{
    bool is_all_sent = true;

    VEC_EACH (each, tunnel_helper->tunnel.streams) {
        struct stream *stream = *each;

        if (stream->kind == STREAM_SOCKET)
            shutdown(stream->in_fd, SHUT_RDWR);
        if (stream->kind == STREAM_SHELL) {
            stream->ends_when_dry = true;
            is_all_sent &= stream->in_is_over;
        }
    }
    VEC_EACH (each, tunnel_helper->tunnel.streams) {
        struct stream *stream = *each;

        if (is_all_sent && stream->kind == STREAM_SHELL && !stream->is_closed) {
            stream->is_closed = true;
            tunnel_send_close(&tunnel_helper->tunnel, stream->id, tunnel_helper->status, "");
        }
    }
}

static void give_terminal_up(struct tunnel_helper *tunnel_helper)
{
    VEC_EACH (stream, tunnel_helper->tunnel.streams) {
        if ((*stream)->kind == STREAM_SHELL) {
            (*stream)->is_closed = (*stream)->in_is_over = true;
            tunnel_send_close(&tunnel_helper->tunnel, (*stream)->id, EXIT_FAILURE,
                              "its terminal has been attached elsewhere");
        }
    }
}

/* The supervisor must signal a shell before its input closes, which would look like a clean end. */
static void hang_up(const struct tunnel_helper *tunnel_helper)
{
    if (tunnel_helper->wants_terminal && shutdown(tunnel_helper->door_fd, SHUT_WR) == 0)
        poll(&(struct pollfd){tunnel_helper->door_fd, POLLIN}, 1,
             DOOR_PATIENCE_US / MILLISECOND_US);
}

static void serve(struct tunnel_helper *tunnel_helper)
{
    struct tunnel *tunnel = &tunnel_helper->tunnel;
    int64_t owner_due_us = clock_steady_us() + OWNER_PATIENCE_US;

    while (!tunnel->is_over && (tunnel->received || clock_steady_us() < owner_due_us)) {
        zmq_pollitem_t own[TUNNEL_OWN_ITEMS] = {
            {.fd = tunnel_helper->has_status ? -1 : tunnel_helper->door_fd, .events = ZMQ_POLLIN},
            {.fd = -1}};
        struct terminal_reply reply;

        tunnel_step(tunnel, own,
                    tunnel->received ? task_route_pursue(&tunnel_helper->task_route,
                                                         &tunnel_helper->config, tunnel)
                                     : owner_due_us);
        if (own[0].revents) {
            hear_door(tunnel_helper->door_fd, &reply);
            if (reply.kind == TERMINAL_SERVER_FULL)
                break;
            if (reply.kind == TERMINAL_TAKEN_OVER)
                give_terminal_up(tunnel_helper);
            tunnel_helper->has_status = true;
            tunnel_helper->status = reply.status;
        }
        if (tunnel_helper->has_status)
            close_terminal(tunnel_helper);
    }
    hang_up(tunnel_helper);
    task_route_drain(tunnel);
    if (tunnel->was_tampered_with)
        log_line("job %" PRIu64 ": ended a tunnel, since a frame did not come from its owner",
                 tunnel_helper->config.job_id);
}

static Signed *sign_handshake(struct member *worker, const struct tunnel_helper_request *config,
                              const struct tunnel_keys *keys)
{
    Handshake handshake = HANDSHAKE__INIT;

    handshake.broker_key = worker->membership->grid->broker_key;
    handshake.job_id = config->job_id;
    handshake.owner_key = key_blob(config->owner_key);
    handshake.worker_key = key_blob(keys->public);
    handshake.network = tunnel_network(handshake.owner_key);
    return signed_make(&worker->arena, &worker->keys, PURPOSE_HANDSHAKE, &handshake);
}

int main(int argc, char **argv)
{
    struct tunnel_helper tunnel_helper = {.errors_fd = -1};
    TunnelReply tunnel_reply = TUNNEL_REPLY__INIT;
    struct member worker;
    struct error error;
    struct connection link;
    bool is_full = false;
    pid_t sandbox_init = 0;

    if (argc != 2 || !read_all(STDIN_FILENO, &tunnel_helper.config, sizeof(tunnel_helper.config)))
        die("only gpool-worker starts this program");
    signal(SIGPIPE, SIG_IGN);
    log_timestamps();
    crypto_start();
    tunnel_helper.door_fd = dial_door(&tunnel_helper.config, &is_full, &sandbox_init);
    tunnel_helper.socket_source =
        sandbox_init
            ? socket_source_start(sandbox_init, tunnel_helper.config.uid, tunnel_helper.config.gid)
            : -1;
    if (!member_load(&worker, argv[1], &error))
        die("%s", error.text);

    struct tunnel_keys keys = tunnel_keys_make();

    connection_init(&link, &worker.keys, worker.membership->grid);
    tunnel_helper.tunnel = (struct tunnel){&link, .hear = hear_owner, .context = &tunnel_helper};
    tunnel_reply.ticket = tunnel_helper.config.ticket;
    if (is_full)
        tunnel_reply.refusal = arena_printf(
            &worker.arena, "the job has %d shells and forwards open, which is the limit",
            TERMINAL_MAX_CLIENTS);
    if (tunnel_helper.door_fd >= 0 &&
        tunnel_start(&tunnel_helper.tunnel, &keys, key_blob(tunnel_helper.config.owner_key),
                     false)) {
        tunnel_reply.handshake = sign_handshake(&worker, &tunnel_helper.config, &keys);
        tunnel_reply.worker = worker.membership->certificate;
    }
    if (!privileges_drop(tunnel_helper.config.uid, tunnel_helper.config.gid, NULL, 0))
        die("cannot change to uid %u: %s", tunnel_helper.config.uid, strerror(errno));
    if (connection_connect(&link, &worker.arena)) {
        connection_send(&link, MESSAGE_OF(TUNNEL_REPLY, tunnel_reply, &tunnel_reply));
        serve(&tunnel_helper);
    }
    tunnel_free(&tunnel_helper.tunnel);
    connection_free(&link);
    /* A leak checker could not look into a process that has changed accounts. */
    _exit(EXIT_SUCCESS);
}

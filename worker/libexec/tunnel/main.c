/*
 * gpool-tunnel: the node's end of one tunnel from a job's user to the job. It asks the job's
 * supervisor for a terminal or for the job's standard input, connects to ports on this machine
 * under the job's account, and connects to a replica's executor. It ends with the tunnel, or with
 * the job. This folder may use base, proto, worker/ipc and worker/sandbox.
 */
#include <fcntl.h>
#include <inttypes.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/os/abstract_socket.h"
#include "base/os/fd_passing.h"
#include "base/os/privileges.h"
#include "base/os/process.h"
#include "proto/auth/member.h"
#include "proto/auth/results.h"
#include "proto/model/job_spec.h"
#include "proto/net/tunnel.h"
#include "worker/ipc/terminal.h"
#include "worker/libexec/tunnel/task_route.h"
#include "worker/sandbox/namespaces.h"

#define SUPERVISOR_TIMEOUT_US (3 * SECOND_US)
/*
 * A tunnel request can be replayed, but only its author can send a first frame, within this time.
 */
#define OWNER_TIMEOUT_US (30 * SECOND_US)
enum {
    CONNECT_RETRY_MS = 2
};

struct tunnel_helper {
    struct tunnel_helper_request config;
    struct tunnel tunnel;
    struct task_route_request task_route;
    int supervisor_fd;
    int socket_source; /* makes sockets on the network of the job's sandbox, or -1 */
    int errors_fd;     /* the write end of the pipe for a shell's standard error, or -1 */
    bool wants_terminal, has_status;
    int status;
};

/*
 * Connects to the supervisor's terminal server, which starts to listen a moment after the worker
 * has asked it to. Returns -1 on failure.
 */
static int connect_to_supervisor(const struct tunnel_helper_request *config, bool *is_full,
                                 pid_t *sandbox_init)
{
    struct terminal_reply greeting = {0};
    struct ucred peer;
    int fd;

    for (int64_t until_us = clock_steady_us() + SUPERVISOR_TIMEOUT_US;
         (fd = abstract_connect(config->terminal_address.text, SOCK_SEQPACKET)) < 0;
         poll(NULL, 0, CONNECT_RETRY_MS))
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

static int connect_to_port(int source, uint16_t port)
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

/* Returns the descriptor that came with the reply, or -1. A closed socket reads as a refusal. */
static int receive_reply(int supervisor_fd, struct terminal_reply *reply)
{
    int fd;

    if (!fd_passing_receive(supervisor_fd, reply, sizeof(*reply), 0, &fd))
        *reply = (struct terminal_reply){TERMINAL_SERVER_FULL, .text = TUNNEL_JOB_HAS_ENDED};
    return fd;
}

/* Returns the descriptor to read, or -1. Sets `input_fd` if another one is to be written. */
static int open_terminal(struct tunnel_helper *helper, const StreamRequest *asked, int *input_fd,
                         struct error *error)
{
    const Terminal *terminal = asked->terminal ? asked->terminal : &(Terminal)TERMINAL__INIT;
    struct terminal_request request = {asked->attach, !asked->terminal, (uint16_t)terminal->rows,
                                       (uint16_t)terminal->columns};
    struct terminal_reply reply;

    if (helper->wants_terminal || asked->command.len >= sizeof(request.command) ||
        blob_has_nul(asked->command)) {
        error_set(error, "a tunnel may open one terminal, with a command of under %zu bytes",
                  sizeof(request.command));
        return -1;
    }
    snprintf(request.type, sizeof(request.type), "%s", terminal->type);
    if (asked->command.len)
        memcpy(request.command, asked->command.data, asked->command.len);
    fd_passing_send(helper->supervisor_fd, &request, sizeof(request), helper->errors_fd);
    close_once(&helper->errors_fd);

    int fd = receive_reply(helper->supervisor_fd, &reply);

    error_set(error, "%.*s", (int)sizeof(reply.text), reply.text);
    if (reply.status == TERMINAL_INPUT_FOLLOWS)
        *input_fd = receive_reply(helper->supervisor_fd, &reply);
    helper->wants_terminal = fd >= 0;
    return fd;
}

static void open_stream(struct tunnel_helper *helper, uint32_t id, blob body)
{
    struct error error = {"the request is malformed"};
    struct arena arena = {0};
    const StreamRequest *request = codec_unpack(&arena, &stream_request__descriptor, body);
    int fd = -1, input_fd = -1;

    if (helper->config.is_for_delegated_key &&
        (!request || !request->attach || request->port || request->transport)) {
        tunnel_send_close(&helper->tunnel, id, EXIT_FAILURE,
                          "a job's credential reaches only the job's own input or terminal");
        arena_free(&arena);
        return;
    }
    if (request && request->transport) {
        task_route_ask(&helper->task_route, &helper->config, &helper->tunnel, id, request);
        arena_free(&arena);
        return;
    }
    if (helper->has_status) {
        error_set(&error, "this tunnel's terminal has ended");
    } else if (request && request->port && request->port <= UINT16_MAX) {
        error_set(&error, "nothing listens on port %u of the job's node", request->port);
        fd = connect_to_port(helper->socket_source, (uint16_t)request->port);
    } else if (request && !request->port &&
               (!request->terminal || terminal_validate(request->terminal, &error))) {
        fd = open_terminal(helper, request, &input_fd, &error);
    }
    if (fd >= 0 && !tunnel_add(&helper->tunnel, id, request->port ? STREAM_SOCKET : STREAM_SHELL,
                               fd, input_fd < 0 ? fd : input_fd)) {
        error_set(&error, "a tunnel carries at most %d connections", TUNNEL_MOST_STREAMS);
        close_once(&fd);
        close_once(&input_fd);
    }
    if (fd < 0)
        tunnel_send_close(&helper->tunnel, id, EXIT_FAILURE, error.text);
    arena_free(&arena);
}

static void open_errors(struct tunnel_helper *helper, uint32_t id)
{
    int ends[2];

    if (helper->errors_fd >= 0 || pipe2(ends, O_CLOEXEC) != 0)
        return;
    helper->errors_fd = ends[1];
    fcntl(ends[0], F_SETFL, O_NONBLOCK);
    if (!tunnel_add(&helper->tunnel, id, STREAM_SHELL, ends[0], -1))
        close(ends[0]);
}

static void handle_frame(void *context, enum tunnel_kind kind, uint32_t id, struct stream *stream,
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

/*
 * Call it once the terminal's process has ended. Closes the terminal's streams when all of its
 * output has been sent. Forwarded ports close at once, since the job's end would go unnoticed.
 */
static void close_terminal(struct tunnel_helper *helper)
{
    bool is_all_sent = true;

    VEC_EACH (each, helper->tunnel.streams) {
        struct stream *stream = *each;

        if (stream->kind == STREAM_SOCKET)
            shutdown(stream->in_fd, SHUT_RDWR);
        if (stream->kind == STREAM_SHELL) {
            stream->ends_when_dry = true;
            is_all_sent &= stream->in_is_over;
        }
    }
    VEC_EACH (each, helper->tunnel.streams) {
        struct stream *stream = *each;

        if (is_all_sent && stream->kind == STREAM_SHELL && !stream->is_closed) {
            stream->is_closed = true;
            tunnel_send_close(&helper->tunnel, stream->id, helper->status, "");
        }
    }
}

static void close_taken_terminal(struct tunnel_helper *helper)
{
    VEC_EACH (stream, helper->tunnel.streams) {
        if ((*stream)->kind == STREAM_SHELL) {
            (*stream)->is_closed = (*stream)->in_is_over = true;
            tunnel_send_close(&helper->tunnel, (*stream)->id, EXIT_FAILURE,
                              "its terminal has been attached elsewhere");
        }
    }
}

/* The supervisor must signal a shell before its input closes, which would look like a clean end. */
static void hang_up(const struct tunnel_helper *helper)
{
    if (helper->wants_terminal && shutdown(helper->supervisor_fd, SHUT_WR) == 0)
        poll(&(struct pollfd){helper->supervisor_fd, POLLIN}, 1,
             SUPERVISOR_TIMEOUT_US / MILLISECOND_US);
}

static void serve(struct tunnel_helper *helper)
{
    struct tunnel *tunnel = &helper->tunnel;
    int64_t owner_due_us = clock_steady_us() + OWNER_TIMEOUT_US;

    while (!tunnel->is_over && (tunnel->received || clock_steady_us() < owner_due_us)) {
        zmq_pollitem_t own[TUNNEL_OWN_ITEMS] = {
            {.fd = helper->has_status ? -1 : helper->supervisor_fd, .events = ZMQ_POLLIN},
            {.fd = -1}};
        struct terminal_reply reply;

        tunnel_step(tunnel, own,
                    tunnel->received ? task_route_poll(&helper->task_route, &helper->config, tunnel)
                                     : owner_due_us);
        if (own[0].revents) {
            receive_reply(helper->supervisor_fd, &reply);
            if (reply.kind == TERMINAL_SERVER_FULL)
                break;
            if (reply.kind == TERMINAL_TAKEN_OVER)
                close_taken_terminal(helper);
            helper->has_status = true;
            helper->status = reply.status;
        }
        if (helper->has_status)
            close_terminal(helper);
    }
    hang_up(helper);
    task_route_drain(tunnel);
    if (tunnel->was_tampered_with)
        log_line("job %" PRIu64 ": ended a tunnel, since a frame did not come from its owner",
                 helper->config.job_id);
}

static Signed *sign_handshake(struct member *worker, const struct tunnel_helper_request *config,
                              const struct tunnel_keys *keys)
{
    struct hash proof = tunnel_key_proof(&config->proof_key, key_blob(keys->public));
    Handshake handshake = HANDSHAKE__INIT;

    handshake.key_proof = config->is_sealed ? key_blob(proof.bytes) : (blob){0};
    handshake.broker_key = worker->membership->grid->broker_key;
    handshake.job_id = config->job_id;
    handshake.owner_key = key_blob(config->owner_key);
    handshake.worker_key = key_blob(keys->public);
    handshake.network = tunnel_network(handshake.owner_key);
    return signed_make(&worker->arena, &worker->keys, PURPOSE_HANDSHAKE, &handshake);
}

int main(int argc, char **argv)
{
    struct tunnel_helper helper = {.errors_fd = -1};
    TunnelReply tunnel_reply = TUNNEL_REPLY__INIT;
    struct member worker;
    struct error error;
    struct connection link;
    bool is_full = false;
    pid_t sandbox_init = 0;

    if (argc != 2 || !read_all(STDIN_FILENO, &helper.config, sizeof(helper.config)))
        die("only gpool-worker starts this program");
    signal(SIGPIPE, SIG_IGN);
    log_timestamps();
    crypto_start();
    helper.supervisor_fd = connect_to_supervisor(&helper.config, &is_full, &sandbox_init);
    helper.socket_source =
        sandbox_init ? socket_source_start(sandbox_init, helper.config.uid, helper.config.gid) : -1;
    if (!member_load(&worker, argv[1], &error))
        die("%s", error.text);

    struct tunnel_keys keys = tunnel_keys_make();

    connection_init(&link, &worker.keys, worker.membership->grid);
    helper.tunnel = (struct tunnel){&link, .on_control = handle_frame, .context = &helper};
    tunnel_reply.ticket = helper.config.ticket;
    if (is_full)
        tunnel_reply.refusal = arena_printf(
            &worker.arena, "the job has %d shells and forwards open, which is the limit",
            TERMINAL_MAX_CLIENTS);
    if (helper.supervisor_fd >= 0 &&
        tunnel_start(&helper.tunnel, &keys, key_blob(helper.config.owner_key), false)) {
        tunnel_reply.handshake = sign_handshake(&worker, &helper.config, &keys);
        tunnel_reply.worker = worker.membership->certificate;
    }
    if (!privileges_drop(helper.config.uid, helper.config.gid, NULL, 0))
        die("cannot change to uid %u: %s", helper.config.uid, strerror(errno));
    if (connection_connect(&link, &worker.arena)) {
        connection_send(&link, MESSAGE_OF(TUNNEL_REPLY, tunnel_reply, &tunnel_reply));
        serve(&helper);
    }
    tunnel_free(&helper.tunnel);
    connection_free(&link);
    /* This skips the leak checker, which cannot inspect a process that has changed accounts. */
    _exit(EXIT_SUCCESS);
}

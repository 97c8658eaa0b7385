/*
 * gpool-gateway: a node's end of the reliable UDP connections that carry tasks. It joins each
 * connection to a shared-memory ring of its own, so that executors need no privilege and see
 * nothing of the network. It ends with its worker. This folder may use base, proto and worker/ipc.
 */
#include <inttypes.h>
#include <pwd.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/os/privileges.h"
#include "proto/tasks/listener.h"
#include "proto/tasks/udp_port.h"
#include "worker/ipc/gateway.h"

#define FIRST_DATAGRAM_TIMEOUT_US (10 * SECOND_US)
enum {
    MOST_BRIDGES = 1024,
    SPAN_BYTES = 32 * 1024,
    NOBODY = 65534
};

/* Bytes on their way from one stream to another. */
struct span {
    uint8_t bytes[SPAN_BYTES];
    size_t at, len;
};

/* Joins one client to one executor. */
struct bridge {
    struct task_stream *client, *executor; /* `executor` is NULL once it has disconnected */
    int64_t first_datagram_due_us;
    struct span tasks, results;
};

struct gateway {
    struct udp_port port;
    struct poller poller;
    struct pollfd requests;
    VEC(struct bridge *) bridges;
};

static bool forward(struct span *span, struct task_stream *from, struct task_stream *to)
{
    size_t got = 0, put = 0;

    if (span->at == span->len && from) {
        span->at = 0;
        span->len = got = task_stream_read(from, span->bytes, sizeof(span->bytes));
    }
    if (span->at < span->len) {
        put = to ? task_stream_write(to, span->bytes + span->at, span->len - span->at)
                 : span->len - span->at;
        span->at += put;
    }
    return got || put;
}

/* Returns whether the bridge is finished, and can be freed. */
static bool bridge_is_finished(struct bridge *bridge, int64_t now_us)
{
    struct reliable_udp *connection = udp_port_connection_of(bridge->client);

    if (bridge->executor && bridge->executor->state != TASK_STREAM_OPEN) {
        task_stream_close(bridge->executor);
        bridge->executor = NULL;
    }
    return bridge->client->state != TASK_STREAM_OPEN ||
           (!connection->has_received && now_us >= bridge->first_datagram_due_us) ||
           (!bridge->executor && bridge->results.at == bridge->results.len &&
            reliable_udp_finish(connection));
}

static void log_counts(const struct datagram_counts *counts)
{
    log_line("datagrams so far: %" PRIu64 " in and %" PRIu64 " out by AF_XDP, %" PRIu64
             " in and %" PRIu64 " out by the kernel, %" PRIu64 " sent again, %" PRIu64 " refused",
             counts->xdp_received, counts->xdp_sent, counts->kernel_received, counts->kernel_sent,
             counts->retransmitted, counts->refused);
}

static bool forward_all(struct gateway *gateway, int64_t now_us)
{
    bool has_moved = udp_port_receive(&gateway->port, now_us);

    for (size_t i = gateway->bridges.len; i-- > 0;) {
        struct bridge *bridge = gateway->bridges.items[i];

        has_moved |= forward(&bridge->tasks, bridge->client, bridge->executor);
        /* There is no address to send to until the client's first datagram has arrived. */
        if (udp_port_connection_of(bridge->client)->has_received)
            has_moved |= forward(&bridge->results, bridge->executor, bridge->client);
        if (!bridge_is_finished(bridge, now_us))
            continue;
        task_stream_close(bridge->client);
        task_stream_close(bridge->executor);
        free(bridge);
        VEC_DROP(gateway->bridges, i);
        if (!gateway->bridges.len)
            log_counts(&gateway->port.counts);
    }
    return udp_port_send(&gateway->port, now_us) || has_moved;
}

static void accept_requests(struct gateway *gateway)
{
    struct gateway_request request;
    struct error error;

    while (recv(GATEWAY_REQUESTS_FD, &request, sizeof(request), MSG_DONTWAIT) == sizeof(request)) {
        if (gateway->bridges.len == MOST_BRIDGES) {
            log_line("job %" PRIu64 ": refused a client, since the node already has %d",
                     request.job_id, MOST_BRIDGES);
            continue;
        }

        struct bridge *bridge = xcalloc(1, sizeof(*bridge));

        bridge->client = udp_port_expect(&gateway->port, &request.secret);
        bridge->executor = task_listener_dial_ring(&request.grant, &error);
        bridge->first_datagram_due_us = clock_steady_us() + FIRST_DATAGRAM_TIMEOUT_US;
        if (!bridge->executor)
            log_line("job %" PRIu64 ": %s", request.job_id, error.text);
        VEC_PUSH(gateway->bridges, bridge);
    }
}

static void await(struct gateway *gateway)
{
    int64_t until_us = udp_port_watch(&gateway->port, &gateway->poller);

    VEC_EACH (each, gateway->bridges) {
        const struct bridge *bridge = *each;
        bool has_client = udp_port_connection_of(bridge->client)->has_received;

        if (!has_client)
            until_us = MIN(until_us, bridge->first_datagram_due_us);
        if (bridge->executor)
            poller_watch(&gateway->poller, bridge->executor,
                         (has_client && bridge->results.at == bridge->results.len ? POLLIN : 0) |
                             (bridge->tasks.at < bridge->tasks.len ? POLLOUT : 0));
    }
    poller_watch_fd(&gateway->poller, &gateway->requests);
    poller_wait(&gateway->poller, until_us);
    if (gateway->requests.revents)
        accept_requests(gateway);
}

/* Gives up root, and then asks to die with the worker. A change of account would undo that. */
static bool confine(pid_t worker, struct error *error)
{
    const struct passwd *nobody = getpwnam("nobody");

    return (geteuid() != 0 ||
            privileges_drop(nobody ? nobody->pw_uid : NOBODY, nobody ? nobody->pw_gid : NOBODY,
                            NULL, 0) ||
            FAIL(error, "the gateway cannot give up root")) &&
           ((prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && getppid() == worker) ||
            FAIL(error, "its worker has ended"));
}

int main(int argc, char **argv)
{
    static struct gateway gateway = {.poller.spins = true,
                                     .requests = {GATEWAY_REQUESTS_FD, POLLIN}};
    const char *interface = argc > 1 ? argv[1] : NULL;
    struct error error = {""};
    pid_t worker = getppid();

    log_timestamps();
    crypto_start();

    bool runs =
        udp_port_open(&gateway.port, GATEWAY_PORT_FD, interface, &error) && confine(worker, &error);

    if (send(GATEWAY_REQUESTS_FD, &error, sizeof(error), MSG_NOSIGNAL) < 0)
        die("only gpool-worker starts this program");
    if (runs && interface)
        log_line("tasks arrive on %s by AF_XDP, %s", interface,
                 xdp_is_zero_copy(gateway.port.xdp) ? "without a copy" : "in copy mode");
    while (runs && !(gateway.requests.revents & POLLHUP)) {
        int64_t now_ns = clock_steady_ns();

        if (poller_pause(&gateway.poller, forward_all(&gateway, now_ns / 1000), now_ns))
            await(&gateway);
    }
    /* This skips the leak checker, which cannot inspect a process that has changed accounts. */
    _exit(EXIT_SUCCESS);
}

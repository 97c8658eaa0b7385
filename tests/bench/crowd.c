#include "tests/bench/crowd.h"

#include <sys/epoll.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/os/daemon.h"

#define SWEEP_US (20 * MILLISECOND_US)
enum {
    MOST_EVENTS = 64,
    /* A link has three, and those of the last connection may still be closing. */
    SOCKETS_PER_PEER = 8
};

void crowd_start(struct crowd *crowd, uint32_t count)
{
    crypto_start();
    daemon_raise_file_limit();
    crowd->peers = xcalloc(count, sizeof(struct peer));
    crowd->count = count;
    crowd->context = zmq_ctx_new();
    crowd->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
    zmq_ctx_set(crowd->context, ZMQ_MAX_SOCKETS, (int)count * SOCKETS_PER_PEER);
}

void crowd_enrol(struct crowd *crowd, uint32_t number, const char *folder,
                 struct join_request joining)
{
    struct peer *peer = &crowd->peers[number];
    struct error error;

    if (!(member_exists(folder) ? member_load(&peer->member, folder, &error)
                                : join_with_token(&peer->member, folder, &joining, &error)))
        die("%s", error.text);
    peer->number = number;
    peer->link =
        (struct connection){&peer->member.keys, peer->member.membership->grid, crowd->context};
}

/* ZeroMQ's descriptors tell only of changes, so each turn must end with nothing left to read. */
static void serve(struct crowd *crowd, struct peer *peer)
{
    for (bool has_more = true; has_more && peer->link.state != CONNECTION_DOWN;) {
        struct arena arena = {0};

        if (crowd->before_heartbeat && connection_heartbeat_is_due(&peer->link))
            crowd->before_heartbeat(peer);
        connection_flush(&peer->link);

        const Batch *batch = connection_receive(&peer->link, &arena);

        for (size_t i = 0; batch && i < batch->n_messages; i++)
            crowd->hear(peer, &arena, batch->messages[i]);
        peer->link.retry_us = batch ? 0 : peer->link.retry_us;
        has_more = batch != NULL;
        arena_free(&arena);
    }
}

static void watch(struct crowd *crowd, struct peer *peer, void *socket)
{
    int fd;

    zmq_getsockopt(socket, ZMQ_FD, &fd, &(size_t){sizeof(fd)});
    epoll_ctl(crowd->epoll_fd, EPOLL_CTL_ADD, fd, &(struct epoll_event){EPOLLIN | EPOLLET, {peer}});
}

static void keep_dialling(struct crowd *crowd, struct peer *peer, int64_t now_us)
{
    if (peer->dial_us == NEVER_US)
        peer->dial_us = connection_plan_redial(&peer->link);
    if (now_us < peer->dial_us)
        return;
    peer->dial_us = NEVER_US;
    connection_dial(&peer->link);
    if (peer->link.state == CONNECTION_DOWN)
        return;
    watch(crowd, peer, peer->link.socket);
    watch(crowd, peer, peer->link.monitor);
    serve(crowd, peer);
}

void crowd_step(struct crowd *crowd)
{
    struct epoll_event events[MOST_EVENTS];
    int count = epoll_wait(crowd->epoll_fd, events, MOST_EVENTS, clock_timeout_ms(crowd->sweep_us));
    int64_t now_us = clock_steady_us();

    for (int i = 0; i < count; i++)
        serve(crowd, events[i].data.ptr);
    if (now_us < crowd->sweep_us || count == MOST_EVENTS)
        return;
    crowd->sweep_us = now_us + SWEEP_US;
    for (struct peer *peer = crowd->peers; peer < crowd->peers + crowd->count; peer++) {
        if (peer->link.state == CONNECTION_DOWN)
            keep_dialling(crowd, peer, now_us);
        else if (connection_deadline_us(&peer->link) <= now_us)
            serve(crowd, peer);
    }
}

#include "proto/tasks/xdp.h"

#include <arpa/inet.h>
#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <linux/ethtool.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <net/if_arp.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <xdp/libxdp.h>
#include <xdp/xsk.h>

#include "base/os/files.h"
#include "proto/tasks/xdp_filter.h"

enum {
    MOST_QUEUES = 64,
    FRAME_BYTES = 2048,
    RING_FRAMES = 1024, /* frames for receiving; as many again follow them for sending */
    AREA_BYTES = 2 * RING_FRAMES * FRAME_BYTES,
    BATCH = 64,
    /* A socket that has just been closed keeps its queue for a moment. */
    BIND_TRIES = 100,
    BIND_PAUSE_MS = 10,
    DONT_FRAGMENT = 0x4000,
    HOPS = 64
};

struct queue {
    uint8_t *area;
    struct xsk_umem *memory;
    struct xsk_socket *socket;
    struct xsk_ring_prod fill, send;
    struct xsk_ring_cons receive, done;
    uint32_t free_frames[RING_FRAMES], free_count;
    struct pollfd poll;
    bool needs_wakeup;
};

struct xdp {
    struct sockaddr_in own;
    int index, sockets, link;
    uint32_t queue_count;
    struct queue *queues;
};

static bool describe_interface(struct xdp *xdp, const char *interface, struct error *error)
{
    struct ethtool_channels channels = {ETHTOOL_GCHANNELS};
    struct ifreq request = {0};
    int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);

    snprintf(request.ifr_name, sizeof(request.ifr_name), "%s", interface);
    xdp->index = (int)if_nametoindex(interface);

    bool is_fit = (xdp->index || FAIL(error, "there is no such interface; see 'ip link'")) &&
                  ((ioctl(fd, SIOCGIFHWADDR, &request) == 0 &&
                    request.ifr_hwaddr.sa_family == ARPHRD_ETHER) ||
                   FAIL(error, "it is not an Ethernet interface")) &&
                  (ioctl(fd, SIOCGIFADDR, &request) == 0 || FAIL(error, "it has no IPv4 address"));

    xdp->own.sin_addr = ((struct sockaddr_in *)&request.ifr_addr)->sin_addr;
    request.ifr_data = (char *)&channels;
    if (is_fit)
        ioctl(fd, SIOCETHTOOL, &request);
    xdp->queue_count = MIN(MAX(channels.combined_count + channels.rx_count, 1), MOST_QUEUES);
    close_once(&fd);
    return is_fit;
}

static void queue_close(struct queue *queue)
{
    if (queue->socket)
        xsk_socket__delete(queue->socket);
    if (queue->memory)
        xsk_umem__delete(queue->memory);
    if (queue->area)
        munmap(queue->area, AREA_BYTES);
    *queue = (struct queue){0};
}

/* Returns 0, or an errno. No flag picks a mode, so the kernel tries zero-copy and then copying. */
static int queue_open(struct queue *queue, const char *interface, uint32_t number)
{
    struct xsk_umem_config memory = {RING_FRAMES, RING_FRAMES, FRAME_BYTES};
    struct xsk_socket_config socket = {RING_FRAMES, RING_FRAMES,
                                       .libxdp_flags = XSK_LIBXDP_FLAGS__INHIBIT_PROG_LOAD,
                                       .bind_flags = XDP_USE_NEED_WAKEUP};
    void *area = mmap(NULL, AREA_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    uint32_t at = 0;

    if (area == MAP_FAILED)
        return errno;
    queue->area = area;

    int cause =
        -xsk_umem__create(&queue->memory, area, AREA_BYTES, &queue->fill, &queue->done, &memory);

    if (!cause)
        cause = -xsk_socket__create(&queue->socket, interface, number, queue->memory,
                                    &queue->receive, &queue->send, &socket);
    if (cause) {
        queue_close(queue);
        return cause;
    }
    xsk_ring_prod__reserve(&queue->fill, RING_FRAMES, &at);
    for (uint32_t i = 0; i < RING_FRAMES; i++) {
        *xsk_ring_prod__fill_addr(&queue->fill, at + i) = (uint64_t)i * FRAME_BYTES;
        queue->free_frames[queue->free_count++] = RING_FRAMES + i;
    }
    xsk_ring_prod__submit(&queue->fill, RING_FRAMES);
    queue->poll = (struct pollfd){xsk_socket__fd(queue->socket), POLLIN};
    return 0;
}

/* Attaches the filter and opens a socket for each queue. Returns 0, or an errno. */
static int attach(struct xdp *xdp, const char *interface)
{
    xdp->sockets = bpf_map_create(BPF_MAP_TYPE_XSKMAP, "gpool_sockets", sizeof(int), sizeof(int),
                                  xdp->queue_count, NULL);
    if (xdp->sockets < 0 ||
        (xdp->link = xdp_filter_attach(xdp->index, xdp->sockets, xdp->own.sin_addr.s_addr,
                                       xdp->own.sin_port)) < 0)
        return errno;
    for (uint32_t i = 0; i < xdp->queue_count; i++) {
        int cause, tries = 0;

        while ((cause = queue_open(&xdp->queues[i], interface, i)) == EBUSY && ++tries < BIND_TRIES)
            poll(NULL, 0, BIND_PAUSE_MS);
        if (cause || (cause = -xsk_socket__update_xskmap(xdp->queues[i].socket, xdp->sockets)))
            return cause;
    }
    return 0;
}

struct xdp *xdp_open(const char *interface, uint16_t port, struct error *error)
{
    struct xdp *xdp = xcalloc(1, sizeof(*xdp));

    *xdp = (struct xdp){{AF_INET, htons(port)}, .sockets = -1, .link = -1};
    libbpf_set_print(NULL);
    libxdp_set_print(NULL);

    bool is_fit = describe_interface(xdp, interface, error);

    xdp->queues = xcalloc(xdp->queue_count, sizeof(*xdp->queues));

    int cause = is_fit ? attach(xdp, interface) : 0;

    if (is_fit && !cause)
        return xdp;
    if (cause)
        error_set(error, "%s",
                  cause == EPERM ? "it takes root, or CAP_BPF, CAP_NET_ADMIN and CAP_NET_RAW"
                  : cause == EBUSY || cause == EEXIST ? "another program uses XDP there"
                  : cause == ENOBUFS ? "too little memory may be locked; see 'ulimit -l'"
                                     : strerror(cause));
    error_set(error, "cannot use AF_XDP on %s: %s", interface, error->text);
    xdp_close(xdp);
    return NULL;
}

void xdp_close(struct xdp *xdp)
{
    close_once(&xdp->link);
    for (uint32_t i = 0; i < xdp->queue_count; i++)
        queue_close(&xdp->queues[i]);
    close_once(&xdp->sockets);
    free(xdp->queues);
    free(xdp);
}

bool xdp_is_zero_copy(const struct xdp *xdp)
{
    struct xdp_options options = {0};

    getsockopt(xdp->queues->poll.fd, SOL_XDP, XDP_OPTIONS, &options, &(socklen_t){sizeof(options)});
    return options.flags & XDP_OPTIONS_ZEROCOPY;
}

/*
 * Checksums are not checked: the datagram's tag covers that, and over veth they arrive unfinished.
 */
static void take_frame(const uint8_t *frame, size_t size, uint32_t queue, xdp_listener *on_datagram,
                       void *context)
{
    struct xdp_route route = {.queue = queue};
    struct frame_head head;

    if (size < sizeof(head))
        return;
    memcpy(&head, frame, sizeof(head));

    size_t payload = ntohs(head.udp.len) - sizeof(head.udp);
    struct sockaddr_in sender = {AF_INET, head.udp.source, {head.ip.saddr}};

    memcpy(route.ethernet, frame, sizeof(route.ethernet));
    memcpy(route.ethernet, head.ethernet.h_source, ETH_ALEN);
    memcpy(route.ethernet + ETH_ALEN, head.ethernet.h_dest, ETH_ALEN);
    if (payload <= size - sizeof(head))
        on_datagram(context, blob_of(frame + sizeof(head), payload), &sender, &route);
}

size_t xdp_receive(struct xdp *xdp, xdp_listener *on_datagram, void *context)
{
    size_t total = 0;

    for (uint32_t number = 0; number < xdp->queue_count; number++) {
        struct queue *queue = &xdp->queues[number];
        uint32_t from = 0, to = 0, count = xsk_ring_cons__peek(&queue->receive, BATCH, &from);

        if (!count)
            continue;
        /* This cannot fail, since the fill ring has a place for every frame. */
        xsk_ring_prod__reserve(&queue->fill, count, &to);
        for (uint32_t i = 0; i < count; i++) {
            const struct xdp_desc *frame = xsk_ring_cons__rx_desc(&queue->receive, from + i);

            take_frame(queue->area + frame->addr, frame->len, number, on_datagram, context);
            *xsk_ring_prod__fill_addr(&queue->fill, to + i) = frame->addr;
        }
        xsk_ring_cons__release(&queue->receive, count);
        xsk_ring_prod__submit(&queue->fill, count);
        if (xsk_ring_prod__needs_wakeup(&queue->fill))
            recv(queue->poll.fd, NULL, 0, MSG_DONTWAIT);
        total += count;
    }
    return total;
}

static uint16_t checksum_of(struct iphdr ip)
{
    uint16_t words[sizeof(ip) / 2];
    uint32_t sum = 0;

    memcpy(words, &ip, sizeof(ip));
    for (size_t i = 0; i < ARRAY_LEN(words); i++)
        sum += words[i];
    sum = (sum & UINT16_MAX) + (sum >> 16);
    return (uint16_t) ~(sum + (sum >> 16));
}

static void reclaim(struct queue *queue)
{
    uint32_t at = 0, count = xsk_ring_cons__peek(&queue->done, RING_FRAMES, &at);

    for (uint32_t i = 0; i < count; i++)
        queue->free_frames[queue->free_count++] =
            (uint32_t)(*xsk_ring_cons__comp_addr(&queue->done, at + i) / FRAME_BYTES);
    xsk_ring_cons__release(&queue->done, count);
}

bool xdp_send(struct xdp *xdp, const struct xdp_route *route, const struct sockaddr_in *receiver,
              blob payload)
{
    struct queue *queue = &xdp->queues[route->queue];
    uint16_t udp_bytes = (uint16_t)(sizeof(struct udphdr) + payload.len);
    struct frame_head head = {.ip = {.version = 4,
                                     .ihl = sizeof(head.ip) / 4,
                                     .tot_len = htons(sizeof(head.ip) + udp_bytes),
                                     .frag_off = htons(DONT_FRAGMENT),
                                     .ttl = HOPS,
                                     .protocol = IPPROTO_UDP},
                              .udp = {xdp->own.sin_port, receiver->sin_port, htons(udp_bytes)}};
    uint32_t at;

    reclaim(queue);
    queue->needs_wakeup = true;
    if (!queue->free_count || !xsk_ring_prod__reserve(&queue->send, 1, &at))
        return false;

    uint64_t place = (uint64_t)queue->free_frames[--queue->free_count] * FRAME_BYTES;

    memcpy(&head.ethernet, route->ethernet, sizeof(route->ethernet));
    head.ip.saddr = xdp->own.sin_addr.s_addr;
    head.ip.daddr = receiver->sin_addr.s_addr;
    head.ip.check = checksum_of(head.ip);
    memcpy(queue->area + place, &head, sizeof(head));
    memcpy(queue->area + place + sizeof(head), payload.data, payload.len);
    *xsk_ring_prod__tx_desc(&queue->send, at) =
        (struct xdp_desc){place, (uint32_t)(sizeof(head) + payload.len)};
    xsk_ring_prod__submit(&queue->send, 1);
    return true;
}

/* In copy mode the kernel sends a few dozen frames for each call, and gives EAGAIN if more wait. */
void xdp_flush(struct xdp *xdp)
{
    for (struct queue *queue = xdp->queues; queue < xdp->queues + xdp->queue_count; queue++) {
        for (int calls = 0; queue->needs_wakeup && calls < RING_FRAMES / 16; calls++)
            queue->needs_wakeup = xsk_ring_prod__needs_wakeup(&queue->send) &&
                                  send(queue->poll.fd, NULL, 0, MSG_DONTWAIT) < 0 &&
                                  (errno == EAGAIN || errno == EBUSY);
        queue->needs_wakeup = false;
    }
}

void xdp_watch(struct xdp *xdp, struct poller *poller)
{
    for (uint32_t i = 0; i < xdp->queue_count; i++)
        poller_watch_fd(poller, &xdp->queues[i].poll);
}

#include "broker/net/buffer_limits.h"

#include <errno.h>
#include <linux/tcp.h>
#include <netinet/in.h>
#include <signal.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>
#include <zmq.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/os/files.h"
#include "base/parse/units.h"
#include "broker/net/rate_limit.h"

#define ENDPOINT "inproc://connections"
#define ALARM_SIGNAL SIGRTMIN
#define GROWTH_BYTES (8 * MIB_BYTES)
#define UNIDENTIFIED_MOST_BYTES (MIB_BYTES / 16)
#define UNREAD_MOST_BYTES (96 * MIB_BYTES)
#define UNSENT_MOST_BYTES (32 * MIB_BYTES)
#define TOTAL_MOST_BYTES (256 * MIB_BYTES)
enum {
    ALARM_NS = 20 * 1000 * 1000,
    MOST_UNIDENTIFIED = 8192,
    /* The bytes that CURVE and ZeroMQ's framing add to a long message, and to a short one. */
    FRAME_OVERHEAD_BYTES = 42,
    SHORT_FRAME_BYTES = 222,
    SHORT_FRAME_OVERHEAD_BYTES = 35
};

void buffer_limits_prepare(struct buffer_limits *buffer_limits)
{
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = ALARM_SIGNAL};
    struct rlimit files = {0};
    sigset_t alarm;
    timer_t timer;

    sigemptyset(&alarm);
    sigaddset(&alarm, ALARM_SIGNAL);
    sigprocmask(SIG_BLOCK, &alarm, NULL);
    buffer_limits->alarm_fd = signalfd(-1, &alarm, SFD_CLOEXEC | SFD_NONBLOCK);
    if (buffer_limits->alarm_fd < 0 ||
        timer_create(CLOCK_PROCESS_CPUTIME_ID, &event, &timer) != 0 ||
        timer_settime(timer, 0, &(struct itimerspec){{0, ALARM_NS}, {0, ALARM_NS}}, NULL) != 0)
        die("cannot set a timer: %s", strerror(errno));
    getrlimit(RLIMIT_NOFILE, &files);
    buffer_limits->most_unidentified = MIN(MOST_UNIDENTIFIED, files.rlim_cur / 2);
}

bool buffer_limits_watch(struct buffer_limits *buffer_limits, void *context, void *socket)
{
    /* The monitor's queue has no limit, since ZeroMQ's thread would block once it was full. */
    int none = 0;

    buffer_limits->monitor = zmq_socket(context, ZMQ_PAIR);
    return zmq_setsockopt(buffer_limits->monitor, ZMQ_RCVHWM, &none, sizeof(none)) == 0 &&
           zmq_setsockopt(buffer_limits->monitor, ZMQ_LINGER, &none, sizeof(none)) == 0 &&
           zmq_socket_monitor(socket, ENDPOINT, ZMQ_EVENT_ACCEPTED | ZMQ_EVENT_DISCONNECTED) == 0 &&
           zmq_connect(buffer_limits->monitor, ENDPOINT) == 0;
}

void buffer_limits_close(struct buffer_limits *buffer_limits, void *socket)
{
    zmq_socket_monitor(socket, NULL, 0);
    zmq_close(buffer_limits->monitor);
    VEC_FREE(buffer_limits->by_fd);
}

static struct peer_buffers *connection_at(struct buffer_limits *buffer_limits, int fd)
{
    while (buffer_limits->by_fd.len <= (size_t)MAX(fd, 0))
        VEC_PUSH(buffer_limits->by_fd, (struct peer_buffers){0});
    return &buffer_limits->by_fd.items[MAX(fd, 0)];
}

static void set_kind(struct buffer_limits *buffer_limits, struct peer_buffers *connection,
                     unsigned kind)
{
    buffer_limits->unidentified -= connection->kind == CONNECTION_UNIDENTIFIED;
    connection->kind = kind;
    buffer_limits->unidentified += connection->kind == CONNECTION_UNIDENTIFIED;
}

void buffer_limits_update(struct buffer_limits *buffer_limits)
{
    struct __attribute__((packed)) {
        uint16_t kind;
        int32_t fd;
    } event;
    char address;

    while (zmq_recv(buffer_limits->monitor, &event, sizeof(event), ZMQ_DONTWAIT) >= 0) {
        struct peer_buffers *connection = connection_at(buffer_limits, event.fd);

        zmq_recv(buffer_limits->monitor, &address, 0, 0);
        set_kind(buffer_limits, connection,
                 event.kind == ZMQ_EVENT_ACCEPTED ? CONNECTION_UNIDENTIFIED : CONNECTION_CLOSED);
        connection->number = buffer_limits->arrivals += event.kind == ZMQ_EVENT_ACCEPTED;
        connection->read_bytes = connection->sent_bytes = 0;
    }
}

static size_t on_the_wire(size_t bytes)
{
    return bytes + (bytes > SHORT_FRAME_BYTES ? FRAME_OVERHEAD_BYTES : SHORT_FRAME_OVERHEAD_BYTES);
}

void buffer_limits_note_read(struct buffer_limits *buffer_limits, int fd, size_t bytes)
{
    struct peer_buffers *connection = connection_at(buffer_limits, fd);

    if (connection->kind == CONNECTION_UNIDENTIFIED)
        set_kind(buffer_limits, connection, CONNECTION_MEMBER);
    connection->read_bytes += on_the_wire(bytes);
}

void buffer_limits_note_sent(struct buffer_limits *buffer_limits, int fd, size_t bytes)
{
    connection_at(buffer_limits, fd)->sent_bytes += on_the_wire(bytes);
}

void buffer_limits_note_worker(struct buffer_limits *buffer_limits, int fd)
{
    if (connection_at(buffer_limits, fd)->kind == CONNECTION_MEMBER)
        set_kind(buffer_limits, connection_at(buffer_limits, fd), CONNECTION_WORKER);
}

static void cut(struct buffer_limits *buffer_limits, int fd, const char *why)
{
    if (log_quota_take(&buffer_limits->logged_until_us, clock_steady_us()))
        log_line("cut a connection: %s", why);
    /*
     * ZeroMQ owns the descriptor, and closes it after the shutdown. With no linger time, that close
     * resets the connection.
     */
    setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){.l_onoff = true}, sizeof(struct linger));
    shutdown(fd, SHUT_RDWR);
    set_kind(buffer_limits, connection_at(buffer_limits, fd), CONNECTION_CLOSED);
}

struct buffered {
    int fd;
    int64_t bytes;
};

/* Cuts the connection if it is over its own limits. Otherwise returns the bytes held for it. */
static int64_t check_connection(struct buffer_limits *buffer_limits, int fd)
{
    const struct peer_buffers *connection = connection_at(buffer_limits, fd);
    struct tcp_info info = {0};

    if (connection->kind == CONNECTION_CLOSED ||
        getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){sizeof(info)}) != 0)
        return 0;

    int64_t unread = MAX((int64_t)(info.tcpi_bytes_received - connection->read_bytes), 0);
    int64_t unsent = connection->kind == CONNECTION_WORKER
                         ? 0
                         : MAX((int64_t)(connection->sent_bytes - info.tcpi_bytes_acked), 0);

    if (connection->kind == CONNECTION_UNIDENTIFIED && unread > UNIDENTIFIED_MOST_BYTES)
        cut(buffer_limits, fd, "it sent more than 64 KiB before its hello");
    else if (unread > UNREAD_MOST_BYTES)
        cut(buffer_limits, fd, "it sent more than 96 MiB at once");
    else if (unsent > UNSENT_MOST_BYTES)
        cut(buffer_limits, fd, "it left more than 32 MiB of replies unread");
    else
        return unread + unsent;
    return 0;
}

static int largest_first(const void *a, const void *b)
{
    return COMPARE(((const struct buffered *)b)->bytes, ((const struct buffered *)a)->bytes);
}

static void check_connections(struct buffer_limits *buffer_limits)
{
    size_t count = buffer_limits->by_fd.len;
    struct buffered *all = xcalloc(count + 1, sizeof(*all));
    int64_t total = 0;

    for (size_t fd = 0; fd < count; fd++) {
        all[fd] = (struct buffered){(int)fd, check_connection(buffer_limits, (int)fd)};
        total += all[fd].bytes;
    }
    if (total > TOTAL_MOST_BYTES)
        qsort(all, count, sizeof(*all), largest_first);
    for (const struct buffered *each = all; total > TOTAL_MOST_BYTES; total -= each++->bytes)
        cut(buffer_limits, each->fd,
            "all connections hold more than 256 MiB, and it held the most");
    free(all);
}

static void cut_oldest_unidentified(struct buffer_limits *buffer_limits)
{
    for (size_t fd = 0; fd < buffer_limits->by_fd.len; fd++) {
        const struct peer_buffers *connection = &buffer_limits->by_fd.items[fd];

        if (connection->kind == CONNECTION_UNIDENTIFIED &&
            connection->number + buffer_limits->most_unidentified / 2 < buffer_limits->arrivals)
            cut(buffer_limits, (int)fd, "too many have not said hello");
    }
}

/* Estimates the heap as the resident memory that is not shared. */
static int64_t heap_bytes(void)
{
    struct kernel_text pages = kernel_read("/proc/self", "statm");
    char *at = pages.text + strcspn(pages.text, " ");
    int64_t resident = strtoll(at, &at, 10);

    return (resident - strtoll(at, NULL, 10)) * getpagesize();
}

void buffer_limits_enforce(struct buffer_limits *buffer_limits)
{
    struct signalfd_siginfo alarm;
    int64_t heap = heap_bytes();

    while (read(buffer_limits->alarm_fd, &alarm, sizeof(alarm)) > 0)
        continue;
    buffer_limits_update(buffer_limits);
    if (buffer_limits->unidentified > buffer_limits->most_unidentified)
        cut_oldest_unidentified(buffer_limits);
    /* Checking every connection is worth its cost only once the heap has grown. */
    if (heap >= buffer_limits->heap_bytes && heap < buffer_limits->heap_bytes + GROWTH_BYTES)
        return;
    if (heap > buffer_limits->heap_bytes)
        check_connections(buffer_limits);
    buffer_limits->heap_bytes = heap;
}

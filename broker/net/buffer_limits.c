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
#define STRANGER_MOST_BYTES (MIB_BYTES / 16)
#define UNREAD_MOST_BYTES (96 * MIB_BYTES)
#define UNSENT_MOST_BYTES (32 * MIB_BYTES)
#define TOTAL_MOST_BYTES (256 * MIB_BYTES)
enum {
    ALARM_NS = 20 * 1000 * 1000,
    MOST_STRANGERS = 8192,
    /* What CURVE and the framing add to a message that is not short. */
    FRAME_OVERHEAD_BYTES = 42,
    SHORT_FRAME_BYTES = 222,
    SHORT_FRAME_OVERHEAD_BYTES = 35
};

void backlog_prepare(struct backlog *backlog)
{
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = ALARM_SIGNAL};
    struct rlimit files = {0};
    sigset_t alarm;
    timer_t timer;

    sigemptyset(&alarm);
    sigaddset(&alarm, ALARM_SIGNAL);
    sigprocmask(SIG_BLOCK, &alarm, NULL);
    backlog->alarm_fd = signalfd(-1, &alarm, SFD_CLOEXEC | SFD_NONBLOCK);
    if (backlog->alarm_fd < 0 || timer_create(CLOCK_PROCESS_CPUTIME_ID, &event, &timer) != 0 ||
        timer_settime(timer, 0, &(struct itimerspec){{0, ALARM_NS}, {0, ALARM_NS}}, NULL) != 0)
        die("cannot set a timer: %s", strerror(errno));
    getrlimit(RLIMIT_NOFILE, &files);
    backlog->most_strangers = MIN(MOST_STRANGERS, files.rlim_cur / 2);
}

bool backlog_watch(struct backlog *backlog, void *context, void *socket)
{
    /* With a limit, ZeroMQ's thread would stop once that many events were unread. */
    int none = 0;

    backlog->monitor = zmq_socket(context, ZMQ_PAIR);
    return zmq_setsockopt(backlog->monitor, ZMQ_RCVHWM, &none, sizeof(none)) == 0 &&
           zmq_setsockopt(backlog->monitor, ZMQ_LINGER, &none, sizeof(none)) == 0 &&
           zmq_socket_monitor(socket, ENDPOINT, ZMQ_EVENT_ACCEPTED | ZMQ_EVENT_DISCONNECTED) == 0 &&
           zmq_connect(backlog->monitor, ENDPOINT) == 0;
}

void backlog_close(struct backlog *backlog, void *socket)
{
    zmq_socket_monitor(socket, NULL, 0);
    zmq_close(backlog->monitor);
    VEC_FREE(backlog->by_fd);
}

static struct connection *connection_at(struct backlog *backlog, int fd)
{
    while (backlog->by_fd.len <= (size_t)MAX(fd, 0))
        VEC_PUSH(backlog->by_fd, (struct connection){0});
    return &backlog->by_fd.items[MAX(fd, 0)];
}

static void set_kind(struct backlog *backlog, struct connection *connection, unsigned kind)
{
    backlog->strangers -= connection->kind == CONNECTION_STRANGER;
    connection->kind = kind;
    backlog->strangers += connection->kind == CONNECTION_STRANGER;
}

void backlog_update(struct backlog *backlog)
{
    struct __attribute__((packed)) {
        uint16_t kind;
        int32_t fd;
    } event;
    char address;

    while (zmq_recv(backlog->monitor, &event, sizeof(event), ZMQ_DONTWAIT) >= 0) {
        struct connection *connection = connection_at(backlog, event.fd);

        zmq_recv(backlog->monitor, &address, 0, 0);
        set_kind(backlog, connection,
                 event.kind == ZMQ_EVENT_ACCEPTED ? CONNECTION_STRANGER : CONNECTION_CLOSED);
        connection->number = backlog->arrivals += event.kind == ZMQ_EVENT_ACCEPTED;
        connection->read_bytes = connection->sent_bytes = 0;
    }
}

static size_t on_the_wire(size_t bytes)
{
    return bytes + (bytes > SHORT_FRAME_BYTES ? FRAME_OVERHEAD_BYTES : SHORT_FRAME_OVERHEAD_BYTES);
}

void backlog_note_read(struct backlog *backlog, int fd, size_t bytes)
{
    struct connection *connection = connection_at(backlog, fd);

    if (connection->kind == CONNECTION_STRANGER)
        set_kind(backlog, connection, CONNECTION_MEMBER);
    connection->read_bytes += on_the_wire(bytes);
}

void backlog_note_sent(struct backlog *backlog, int fd, size_t bytes)
{
    connection_at(backlog, fd)->sent_bytes += on_the_wire(bytes);
}

void backlog_note_worker(struct backlog *backlog, int fd)
{
    if (connection_at(backlog, fd)->kind == CONNECTION_MEMBER)
        set_kind(backlog, connection_at(backlog, fd), CONNECTION_WORKER);
}

static void cut(struct backlog *backlog, int fd, const char *why)
{
    if (log_quota_take(&backlog->logged_until_us, clock_steady_us()))
        log_line("cut a connection: %s", why);
    /* ZeroMQ owns the descriptor, and closes it once it sees this; that close then resets. */
    setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){.l_onoff = true}, sizeof(struct linger));
    shutdown(fd, SHUT_RDWR);
    set_kind(backlog, connection_at(backlog, fd), CONNECTION_CLOSED);
}

struct holding {
    int fd;
    int64_t bytes;
};

/* Cuts the connection if it is past its own limits. Otherwise returns what it holds. */
static int64_t judge(struct backlog *backlog, int fd)
{
    const struct connection *connection = connection_at(backlog, fd);
    struct tcp_info info = {0};

    if (connection->kind == CONNECTION_CLOSED ||
        getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){sizeof(info)}) != 0)
        return 0;

    int64_t unread = MAX((int64_t)(info.tcpi_bytes_received - connection->read_bytes), 0);
    int64_t unsent = connection->kind == CONNECTION_WORKER
                         ? 0
                         : MAX((int64_t)(connection->sent_bytes - info.tcpi_bytes_acked), 0);

    if (connection->kind == CONNECTION_STRANGER && unread > STRANGER_MOST_BYTES)
        cut(backlog, fd, "it sent more than 64 KiB before its hello");
    else if (unread > UNREAD_MOST_BYTES)
        cut(backlog, fd, "it sent more than 96 MiB at once");
    else if (unsent > UNSENT_MOST_BYTES)
        cut(backlog, fd, "it left more than 32 MiB of replies unread");
    else
        return unread + unsent;
    return 0;
}

static int largest_first(const void *a, const void *b)
{
    return COMPARE(((const struct holding *)b)->bytes, ((const struct holding *)a)->bytes);
}

static void judge_all(struct backlog *backlog)
{
    size_t count = backlog->by_fd.len;
    struct holding *holdings = xcalloc(count + 1, sizeof(*holdings));
    int64_t total = 0;

    for (size_t fd = 0; fd < count; fd++) {
        holdings[fd] = (struct holding){(int)fd, judge(backlog, (int)fd)};
        total += holdings[fd].bytes;
    }
    if (total > TOTAL_MOST_BYTES)
        qsort(holdings, count, sizeof(*holdings), largest_first);
    for (const struct holding *each = holdings; total > TOTAL_MOST_BYTES; total -= each++->bytes)
        cut(backlog, each->fd, "all connections hold more than 256 MiB, and it held the most");
    free(holdings);
}

static void cut_old_strangers(struct backlog *backlog)
{
    for (size_t fd = 0; fd < backlog->by_fd.len; fd++) {
        const struct connection *connection = &backlog->by_fd.items[fd];

        if (connection->kind == CONNECTION_STRANGER &&
            connection->number + backlog->most_strangers / 2 < backlog->arrivals)
            cut(backlog, (int)fd, "too many have not said hello");
    }
}

static int64_t heap_bytes(void)
{
    struct kernel_text pages = kernel_read("/proc/self", "statm");
    char *at = pages.text + strcspn(pages.text, " ");
    int64_t resident = strtoll(at, &at, 10);

    return (resident - strtoll(at, NULL, 10)) * getpagesize();
}

void backlog_enforce(struct backlog *backlog)
{
    struct signalfd_siginfo alarm;
    int64_t heap = heap_bytes();

    while (read(backlog->alarm_fd, &alarm, sizeof(alarm)) > 0)
        continue;
    backlog_update(backlog);
    if (backlog->strangers > backlog->most_strangers)
        cut_old_strangers(backlog);
    /* Looking at every connection is worth its cost only once memory has grown. */
    if (heap >= backlog->heap_bytes && heap < backlog->heap_bytes + GROWTH_BYTES)
        return;
    if (heap > backlog->heap_bytes)
        judge_all(backlog);
    backlog->heap_bytes = heap;
}

#include "worker/libexec/sandbox/relay.h"

#include <netdb.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/os/abstract_socket.h"
#include "base/os/fd_passing.h"

enum {
    BACKLOG = 1024,
    CHUNK_BYTES = 64 * 1024,
    THREAD_STACK_BYTES = 256 * 1024,
    LONGEST_PAUSE_MS = 100,
    LAST_BYTES_TIMEOUT_MS = 2000
};

/* Each direction has a thread, and the one that finishes second frees the connection. */
struct connection {
    int fds[2];
    _Atomic int started, finished;
};

static _Atomic int open_connections;

/* Returns whether the stream is still open. Forwards a passed descriptor too, as a ring needs. */
static bool pass_chunk(int from, int to)
{
    char chunk[CHUNK_BYTES];
    int passed;
    ssize_t got = fd_passing_receive_some(from, chunk, sizeof(chunk), 0, &passed);
    bool continues = got > 0 && (passed >= 0 ? fd_passing_send(to, chunk, (size_t)got, passed)
                                             : write_all(to, chunk, (size_t)got));

    close_once(&passed);
    return continues;
}

static void finish_directions(struct connection *connection, int count)
{
    if (atomic_fetch_add(&connection->finished, count) + count < 2)
        return;
    close(connection->fds[0]);
    close(connection->fds[1]);
    free(connection);
    open_connections--;
}

static void *pass_direction(void *context)
{
    struct connection *connection = context;
    int side = connection->started++, from = connection->fds[side], to = connection->fds[!side];

    while (pass_chunk(from, to))
        continue;
    /* A peer that has hung up can no longer read either. One that only stopped writing can. */
    shutdown(to, poll(&(struct pollfd){from, 0}, 1, 0) > 0 ? SHUT_RDWR : SHUT_WR);
    finish_directions(connection, 1);
    return NULL;
}

/* Takes ownership of both sockets. If either is -1, the other is closed. */
static void join_sockets(int one, int other)
{
    pthread_attr_t attributes;
    pthread_t thread;
    int running = 0;

    if (one < 0 || other < 0) {
        close_once(&one);
        close_once(&other);
        return;
    }

    struct connection *connection = xcalloc(1, sizeof(*connection));

    *connection = (struct connection){{one, other}};
    open_connections++;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, THREAD_STACK_BYTES);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    while (running < 2 && pthread_create(&thread, &attributes, pass_direction, connection) == 0)
        running++;
    if (running < 2) {
        shutdown(one, SHUT_RDWR);
        shutdown(other, SHUT_RDWR);
        finish_directions(connection, 2 - running);
    }
    pthread_attr_destroy(&attributes);
}

static void relay_to_broker(int listener)
{
    struct sockaddr_storage address = {0};
    socklen_t size = sizeof(address);
    int inner = accept(listener, NULL, NULL), outer = -1;

    if (getsockname(listener, (struct sockaddr *)&address, &size) == 0)
        outer = socket(address.ss_family, SOCK_STREAM, 0);
    if (outer >= 0 && connect(outer, (struct sockaddr *)&address, size) != 0)
        close_once(&outer);
    setsockopt(inner, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    setsockopt(outer, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    join_sockets(inner, outer);
}

static int connect_to_service(const struct relay *relay)
{
    return abstract_connect_socket(socket_source_take(relay->socket_source, AF_UNIX, SOCK_STREAM),
                                   relay->request->service_socket);
}

/* The outer socket listens only once the replica does, since clients take it to mean "ready". */
static void listen_if_service_does(struct relay *relay)
{
    int probe = connect_to_service(relay);

    if (probe < 0)
        return;
    close(probe);
    relay->service_fd = abstract_bind(relay->request->service_socket, SOCK_STREAM | SOCK_NONBLOCK);
    if (relay->service_fd >= 0 && listen(relay->service_fd, BACKLOG) != 0)
        close_once(&relay->service_fd);
}

static void relay_to_service(struct relay *relay)
{
    int outer = accept(relay->service_fd, NULL, NULL), inner = connect_to_service(relay);

    if (inner < 0)
        close_once(&relay->service_fd);
    join_sockets(inner, outer);
}

/* Only an address of the node can be bound inside. A broker elsewhere needs no relay. */
static void listen_for_broker(struct relay *relay, const struct namespaces *namespaces)
{
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM}, *answers;
    struct address broker;
    struct error error;
    int count = 0;

    if (!address_parse(relay->request->broker.text, &broker, &error) ||
        getaddrinfo(broker.host, path_format("%u", broker.port).text, &hints, &answers) != 0)
        return;
    for (struct addrinfo *each = answers; each && count < RELAY_BROKER_ADDRESSES;
         each = each->ai_next) {
        int fd = namespaces_socket(namespaces, each->ai_family, SOCK_STREAM | SOCK_NONBLOCK);

        if (fd >= 0 && bind(fd, each->ai_addr, each->ai_addrlen) == 0 && listen(fd, BACKLOG) == 0)
            relay->broker_fds[count++] = fd;
        else
            close_once(&fd);
    }
    freeaddrinfo(answers);
}

struct relay relay_open(const struct sandbox_request *request, const struct namespaces *namespaces,
                        pid_t init)
{
    struct relay relay = {request, {-1, -1}, -1, -1};

    if (*request->broker.text)
        listen_for_broker(&relay, namespaces);
    if (*request->service_socket)
        relay.socket_source = socket_source_start(init, request->uid, request->gid);
    return relay;
}

void relay_run(struct relay *relay, int alive_fd)
{
    for (int pause_ms = 1;; pause_ms = MIN(pause_ms + 1, LONGEST_PAUSE_MS)) {
        struct pollfd items[] = {{alive_fd, 0},
                                 {relay->service_fd, POLLIN},
                                 {relay->broker_fds[0], POLLIN},
                                 {relay->broker_fds[1], POLLIN}};
        bool awaits_service = relay->socket_source >= 0 && relay->service_fd < 0;

        poll(items, ARRAY_LEN(items), awaits_service ? pause_ms : -1);
        if (items[0].revents)
            break;
        if (awaits_service)
            listen_if_service_does(relay);
        if (items[1].revents)
            relay_to_service(relay);
        for (int i = 0; i < RELAY_BROKER_ADDRESSES; i++)
            if (items[2 + i].revents)
                relay_to_broker(relay->broker_fds[i]);
    }
    close_once(&relay->service_fd);
    for (int waited_ms = 0; open_connections && waited_ms < LAST_BYTES_TIMEOUT_MS; waited_ms++)
        poll(NULL, 0, 1);
}

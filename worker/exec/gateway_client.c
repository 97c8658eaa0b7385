#include "worker/exec/gateway_client.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/os/spawn.h"
#include "proto/tasks/udp_port.h"

enum {
    START_PATIENCE_MS = 5000
};

static bool await_start(int fd, struct error *error)
{
    return (poll(&(struct pollfd){fd, POLLIN}, 1, START_PATIENCE_MS) > 0 &&
            recv(fd, error, sizeof(*error), 0) == sizeof(*error))
               ? !*error->text
               : FAIL(error, "gpool-gateway does not start; see the worker's log");
}

bool gateway_ensure(struct gateway_post *post, struct error *error)
{
    struct sockaddr_in address = {
        AF_INET,
        htons((uint16_t)post->port),
        {htonl(post->is_on_loopback && !post->interface ? INADDR_LOOPBACK : INADDR_ANY)}};
    struct path program;
    int pair[2];

    if (post->is_off)
        return FAIL(error, "its worker runs with --task-port off");
    if (post->runs && !poll(&(struct pollfd){post->orders_fd, POLLRDHUP}, 1, 0))
        return true;
    if (post->runs)
        close(post->orders_fd);
    post->runs = false;
    if (!program_find("gpool-gateway", &program, error))
        return false;
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) != 0)
        return FAIL(error, "cannot make a socket: %s", strerror(errno));

    int port = udp_port_bind(&address, error);
    bool started =
        port >= 0 && program_start((char *[]){program.text, (char *)post->interface, NULL},
                                   (int[]){pair[1], -1, STDERR_FILENO, port}, 4, error) > 0;

    close_once(&port);
    close(pair[1]);
    post->runs = started && await_start(pair[0], error);
    post->orders_fd = pair[0];
    post->bound_port = ntohs(address.sin_port);
    if (!post->runs)
        close(pair[0]);
    return post->runs;
}

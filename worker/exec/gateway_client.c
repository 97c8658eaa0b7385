#include "worker/exec/gateway_client.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/os/spawn.h"
#include "proto/tasks/udp_port.h"

enum {
    START_TIMEOUT_MS = 5000
};

/* A new gateway sends a `struct error`, which is empty if it is ready. */
static bool await_start(int fd, struct error *error)
{
    return (poll(&(struct pollfd){fd, POLLIN}, 1, START_TIMEOUT_MS) > 0 &&
            recv(fd, error, sizeof(*error), 0) == sizeof(*error))
               ? !*error->text
               : FAIL(error, "gpool-gateway does not start; see the worker's log");
}

void gateway_stop(struct gateway_client *gateway)
{
    if (gateway->is_running)
        close(gateway->requests_fd);
    gateway->is_running = false;
}

bool gateway_ensure_running(struct gateway_client *gateway, struct error *error)
{
    struct sockaddr_in address = {
        AF_INET,
        htons((uint16_t)gateway->port),
        {htonl(gateway->is_on_loopback && !gateway->interface ? INADDR_LOOPBACK : INADDR_ANY)}};
    struct path program;
    int pair[2];

    if (gateway->is_off)
        return FAIL(error, "its worker runs with --task-port off");
    if (gateway->is_running && !poll(&(struct pollfd){gateway->requests_fd, POLLRDHUP}, 1, 0))
        return true;
    gateway_stop(gateway);
    if (!spawn_find_program("gpool-gateway", &program, error))
        return false;
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) != 0)
        return FAIL(error, "cannot make a socket: %s", strerror(errno));

    int port = udp_port_bind(&address, error);
    bool started =
        port >= 0 && spawn_program((char *[]){program.text, (char *)gateway->interface, NULL},
                                   (int[]){pair[1], -1, STDERR_FILENO, port}, 4, error) > 0;

    close_once(&port);
    close(pair[1]);
    gateway->is_running = started && await_start(pair[0], error);
    gateway->requests_fd = pair[0];
    gateway->bound_port = ntohs(address.sin_port);
    if (!gateway->is_running)
        close(pair[0]);
    return gateway->is_running;
}

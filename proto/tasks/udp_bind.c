/* This is apart from udp_port.c so that the worker can bind a port without linking libxdp. */
#include <errno.h>
#include <string.h>

#include "base/os/files.h"
#include "proto/tasks/udp_port.h"

enum {
    SOCKET_BYTES = 4 * 1024 * 1024
};

int udp_port_bind(struct sockaddr_in *address, struct error *error)
{
    int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0), bytes = SOCKET_BYTES;

    if (fd < 0 || bind(fd, (struct sockaddr *)address, sizeof(*address)) != 0 ||
        getsockname(fd, (struct sockaddr *)address, &(socklen_t){sizeof(*address)}) != 0) {
        error_set(error, "cannot open UDP port %u: %s", ntohs(address->sin_port), strerror(errno));
        close_once(&fd);
    } else if (setsockopt(fd, SOL_SOCKET, SO_RCVBUFFORCE, &bytes, sizeof(bytes)) != 0) {
        setsockopt(fd, SOL_SOCKET, SO_RCVBUF, &bytes, sizeof(bytes));
    }
    return fd;
}

#include "base/os/abstract_socket.h"

#include <errno.h>
#include <stdbool.h>
#include <stddef.h>
#include <string.h>
#include <sys/un.h>
#include <unistd.h>

static int socket_at(int fd, const char *name, bool is_to_bind)
{
    struct sockaddr_un address = {AF_UNIX};
    size_t len = strnlen(name, sizeof(address.sun_path) - 1);
    socklen_t size = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + len);

    memcpy(address.sun_path + 1, name, len);
    if (fd < 0 || (is_to_bind ? bind(fd, (struct sockaddr *)&address, size)
                              : connect(fd, (struct sockaddr *)&address, size)) == 0)
        return fd;

    int cause = errno;

    close(fd);
    errno = cause;
    return -1;
}

int abstract_bind(const char *name, int type)
{
    return socket_at(socket(AF_UNIX, type | SOCK_CLOEXEC, 0), name, true);
}

int abstract_connect(const char *name, int type)
{
    return socket_at(socket(AF_UNIX, type | SOCK_CLOEXEC, 0), name, false);
}

int abstract_bind_socket(int fd, const char *name)
{
    return socket_at(fd, name, true);
}

int abstract_connect_socket(int fd, const char *name)
{
    return socket_at(fd, name, false);
}

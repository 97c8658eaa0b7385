#include "proto/tasks/listener.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/os/abstract_socket.h"
#include "base/os/fd_passing.h"
#include "base/os/files.h"
#include "proto/tasks/ring.h"

enum {
    BACKLOG = 1024
};

int dock_await_opening(const struct dock_name *name)
{
    return abstract_bind(name->text, SOCK_DGRAM | SOCK_NONBLOCK);
}

int dock_listen(const struct dock_name *name)
{
    int fd = abstract_bind(name->text, SOCK_STREAM | SOCK_NONBLOCK);

    if (fd < 0 || listen(fd, BACKLOG) != 0) {
        close_once(&fd);
        return -1;
    }

    int bell = abstract_connect(name->text, SOCK_DGRAM | SOCK_NONBLOCK);

    if (bell >= 0)
        send(bell, "", 1, MSG_NOSIGNAL);
    close_once(&bell);
    return fd;
}

bool dock_is_open(const struct dock_name *name)
{
    int fd = abstract_connect(name->text, SOCK_STREAM | SOCK_NONBLOCK);
    bool is_open = fd >= 0;

    close_once(&fd);
    return is_open;
}

int dock_dial(const struct grant *grant, int memory)
{
    int fd = abstract_connect(grant->dock.text, SOCK_STREAM | SOCK_NONBLOCK);

    if (fd >= 0 && !passing_send(fd, &grant->ticket, sizeof(grant->ticket), memory))
        close_once(&fd);
    return fd;
}

struct conduit *dock_dial_ring(const struct grant *grant, struct error *error)
{
    int memory = ring_memory_make(error);

    if (memory < 0)
        return NULL;

    int fd = dock_dial(grant, memory);
    struct ring_memory *mapped = fd >= 0 ? ring_memory_map(memory) : NULL;

    if (!mapped) {
        error_set(error, "cannot share memory with the executor: %s", strerror(errno));
        close_once(&fd);
    }
    close(memory);
    return mapped ? ring_open(mapped, true, RING_CLIENT, fd) : NULL;
}

struct conduit *dock_admit(int fd, const struct service_key *key, struct ticket *ticket,
                           bool *is_ring)
{
    struct ring_memory *mapped = NULL;
    int memory;
    bool is_sound = passing_receive(fd, ticket, sizeof(*ticket), MSG_DONTWAIT, &memory) &&
                    ticket_check(ticket, key);

    *is_ring = memory >= 0;
    if (*is_ring) {
        is_sound = is_sound && (mapped = ring_memory_map(memory));
        close(memory);
    }
    if (!is_sound) {
        close(fd);
        return NULL;
    }
    return mapped ? ring_open(mapped, true, RING_EXECUTOR, fd) : conduit_of_socket(fd);
}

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

int task_listener_await_opening(const struct task_listener_name *name)
{
    return abstract_bind(name->text, SOCK_DGRAM | SOCK_NONBLOCK);
}

int task_listener_listen(const struct task_listener_name *name)
{
    int fd = abstract_bind(name->text, SOCK_STREAM | SOCK_NONBLOCK);

    if (fd < 0 || listen(fd, BACKLOG) != 0) {
        close_once(&fd);
        return -1;
    }

    /* Wake whoever waits in task_listener_await_opening. */
    int waiter = abstract_connect(name->text, SOCK_DGRAM | SOCK_NONBLOCK);

    if (waiter >= 0)
        send(waiter, "", 1, MSG_NOSIGNAL);
    close_once(&waiter);
    return fd;
}

bool task_listener_is_open(const struct task_listener_name *name)
{
    int fd = abstract_connect(name->text, SOCK_STREAM | SOCK_NONBLOCK);
    bool is_open = fd >= 0;

    close_once(&fd);
    return is_open;
}

int task_listener_dial(const struct access_token *token, int memory)
{
    int fd = abstract_connect(token->listener.text, SOCK_STREAM | SOCK_NONBLOCK);

    if (fd >= 0 && !fd_passing_send(fd, &token->ticket, sizeof(token->ticket), memory))
        close_once(&fd);
    return fd;
}

struct task_stream *task_listener_dial_ring(const struct access_token *token, struct error *error)
{
    int memory = ring_memory_make(error);

    if (memory < 0)
        return NULL;

    int fd = task_listener_dial(token, memory);
    struct ring_memory *mapped = fd >= 0 ? ring_memory_map(memory) : NULL;

    if (!mapped) {
        error_set(error, "cannot share memory with the executor: %s", strerror(errno));
        close_once(&fd);
    }
    close(memory);
    return mapped ? ring_open(mapped, true, RING_CLIENT, fd) : NULL;
}

struct task_stream *task_listener_authenticate(int fd, const struct service_key *key,
                                               struct ticket *ticket, bool *is_ring)
{
    struct ring_memory *mapped = NULL;
    int memory;
    bool is_sound = fd_passing_receive(fd, ticket, sizeof(*ticket), MSG_DONTWAIT, &memory) &&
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
    return mapped ? ring_open(mapped, true, RING_EXECUTOR, fd) : task_stream_of_socket(fd);
}

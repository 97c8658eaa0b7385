#include "proto/tasks/dock.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/abstract.h"
#include "base/files.h"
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
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))] = {0};
    struct msghdr message = {
        .msg_iov = &(struct iovec){(void *)&grant->ticket, sizeof(grant->ticket)}, .msg_iovlen = 1};
    int fd = abstract_connect(grant->dock.text, SOCK_STREAM | SOCK_NONBLOCK);

    if (memory >= 0) {
        message.msg_control = control;
        message.msg_controllen = sizeof(control);
        *(struct cmsghdr *)control =
            (struct cmsghdr){CMSG_LEN(sizeof(int)), SOL_SOCKET, SCM_RIGHTS};
        memcpy(CMSG_DATA((struct cmsghdr *)control), &memory, sizeof(memory));
    }
    if (fd >= 0 && sendmsg(fd, &message, MSG_NOSIGNAL) < 0)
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
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))] = {0};
    /* With room for one descriptor only, the kernel closes any others. */
    struct msghdr message = {.msg_iov = &(struct iovec){ticket, sizeof(*ticket)},
                             .msg_iovlen = 1,
                             .msg_control = control,
                             .msg_controllen = CMSG_LEN(sizeof(int))};
    ssize_t got = recvmsg(fd, &message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
    bool is_sound =
        got == sizeof(*ticket) && !(message.msg_flags & MSG_CTRUNC) && ticket_check(ticket, key);
    struct ring_memory *mapped = NULL;
    int memory;

    *is_ring = got > 0 && CMSG_FIRSTHDR(&message);
    if (*is_ring) {
        memcpy(&memory, CMSG_DATA((struct cmsghdr *)control), sizeof(memory));
        is_sound = is_sound && (mapped = ring_memory_map(memory));
        close(memory);
    }
    if (!is_sound) {
        close(fd);
        return NULL;
    }
    return mapped ? ring_open(mapped, true, RING_EXECUTOR, fd) : conduit_of_socket(fd);
}

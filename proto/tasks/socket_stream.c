/* The conduit that leads into a tunnel, at both of its ends. */
#include <errno.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include "proto/tasks/stream.h"

static size_t socket_read(struct conduit *conduit, void *to, size_t most)
{
    ssize_t got = recv(conduit->fd, to, most, MSG_DONTWAIT);

    if (!got || (got < 0 && errno != EAGAIN && errno != EINTR)) {
        conduit->state = CONDUIT_PEER_GONE;
        conduit->has_hung_up = true;
    }
    return (size_t)MAX(got, 0);
}

static size_t socket_write(struct conduit *conduit, const void *from, size_t size)
{
    ssize_t put = send(conduit->fd, from, size, MSG_DONTWAIT | MSG_NOSIGNAL);

    if (put >= 0 || errno == EAGAIN || errno == EINTR)
        return (size_t)MAX(put, 0);
    conduit->has_hung_up = true;
    return size;
}

static int socket_doze(struct conduit *conduit, int wishes)
{
    return conduit->has_hung_up && wishes ? CONDUIT_READY : wishes | POLLRDHUP;
}

static void socket_wake(struct conduit *conduit, int events)
{
    conduit->has_hung_up |= (events & (POLLHUP | POLLRDHUP | POLLERR)) != 0;
}

static void socket_close(struct conduit *conduit)
{
    close(conduit->fd);
    free(conduit);
}

struct conduit *conduit_of_socket(int fd)
{
    static const struct conduit_kind kind = {socket_read, socket_write, socket_doze, socket_wake,
                                             socket_close};
    struct conduit *conduit = xcalloc(1, sizeof(*conduit));

    *conduit = (struct conduit){&kind, fd};
    return conduit;
}

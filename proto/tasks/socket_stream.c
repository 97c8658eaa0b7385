/* A task stream over a socket. Both ends of a tunnel use one. */
#include <errno.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include "proto/tasks/stream.h"

static size_t socket_read(struct task_stream *stream, void *to, size_t most)
{
    ssize_t got = recv(stream->fd, to, most, MSG_DONTWAIT);

    if (!got || (got < 0 && errno != EAGAIN && errno != EINTR)) {
        stream->state = TASK_STREAM_PEER_GONE;
        stream->has_hung_up = true;
    }
    return (size_t)MAX(got, 0);
}

static size_t socket_write(struct task_stream *stream, const void *from, size_t size)
{
    ssize_t put = send(stream->fd, from, size, MSG_DONTWAIT | MSG_NOSIGNAL);

    if (put >= 0 || errno == EAGAIN || errno == EINTR)
        return (size_t)MAX(put, 0);
    stream->has_hung_up = true;
    return size;
}

static int socket_before_sleep(struct task_stream *stream, int wanted)
{
    return stream->has_hung_up && wanted ? TASK_STREAM_READY : wanted | POLLRDHUP;
}

static void socket_after_poll(struct task_stream *stream, int events)
{
    stream->has_hung_up |= (events & (POLLHUP | POLLRDHUP | POLLERR)) != 0;
}

static void socket_close(struct task_stream *stream)
{
    close(stream->fd);
    free(stream);
}

struct task_stream *task_stream_of_socket(int fd)
{
    static const struct task_stream_kind kind = {socket_read, socket_write, socket_before_sleep,
                                                 socket_after_poll, socket_close};
    struct task_stream *stream = xcalloc(1, sizeof(*stream));

    *stream = (struct task_stream){&kind, fd};
    return stream;
}

#include "proto/tasks/ring.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <poll.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/os/files.h"

struct ring {
    struct task_stream stream;
    struct ring_memory *mapping; /* to unmap on close, or NULL */
    struct ring_half *own, *peer;
    uint64_t written, read;
    uint64_t peer_read; /* the peer's `read`, as last loaded */
    bool is_sleeping;
};

int ring_memory_make(struct error *error)
{
    int fd = memfd_create("gpool-ring", MFD_CLOEXEC | MFD_ALLOW_SEALING);

    if (fd >= 0 && ftruncate(fd, sizeof(struct ring_memory)) == 0 &&
        fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) == 0)
        return fd;
    error_set(error, "cannot make shared memory: %s", strerror(errno));
    close_once(&fd);
    return -1;
}

/* Memory that shrinks, or huge pages that run out, would end this process with SIGBUS. */
struct ring_memory *ring_memory_map(int fd)
{
    int seals = fcntl(fd, F_GET_SEALS);
    struct statfs filesystem;
    struct stat file;

    if (seals < 0 || !(seals & F_SEAL_SHRINK) || fstatfs(fd, &filesystem) != 0 ||
        filesystem.f_type != TMPFS_MAGIC || fstat(fd, &file) != 0 ||
        file.st_size != sizeof(struct ring_memory))
        return NULL;

    void *memory =
        mmap(NULL, sizeof(struct ring_memory), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

    return memory == MAP_FAILED ? NULL : memory;
}

/*
 * Wakes the peer if it sleeps waiting for this event. No wake-up is lost, because this side stores
 * its count before it loads `wanted`, and a sleeper stores `wanted` before it loads the counts.
 */
static void wake_peer(struct ring *ring, uint32_t event)
{
    if (atomic_load(&ring->peer->wanted) & event && atomic_exchange(&ring->peer->wanted, 0))
        send(ring->stream.fd, "", 1, MSG_DONTWAIT | MSG_NOSIGNAL);
}

/*
 * Returns `bytes` if it is a possible count. Otherwise the peer is faulty, so it breaks the stream.
 */
static size_t checked(struct ring *ring, uint64_t bytes)
{
    if (bytes <= RING_BUFFER_BYTES)
        return bytes;
    ring->stream.state = TASK_STREAM_BROKEN;
    return 0;
}

static size_t count_unread(struct ring *ring)
{
    return checked(ring, atomic_load(&ring->peer->written) - ring->read);
}

static size_t count_room(struct ring *ring, size_t wanted)
{
    if (ring->peer_read + RING_BUFFER_BYTES - ring->written < wanted)
        ring->peer_read = atomic_load(&ring->peer->read);
    return checked(ring, ring->peer_read + RING_BUFFER_BYTES - ring->written);
}

static size_t ring_read(struct task_stream *stream, void *to, size_t most)
{
    struct ring *ring = CONTAINER_OF(stream, struct ring, stream);
    size_t unread = count_unread(ring), size = MIN(unread, most);
    size_t at = ring->read % RING_BUFFER_BYTES, first = MIN(size, RING_BUFFER_BYTES - at);

    if (!unread && stream->has_hung_up && stream->state == TASK_STREAM_OPEN)
        stream->state = TASK_STREAM_PEER_GONE;
    if (!size)
        return 0;
    memcpy(to, ring->peer->buffer + at, first);
    memcpy((uint8_t *)to + first, ring->peer->buffer, size - first);
    atomic_store(&ring->own->read, ring->read += size);
    wake_peer(ring, POLLOUT);
    return size;
}

static size_t ring_write(struct task_stream *stream, const void *from, size_t size)
{
    struct ring *ring = CONTAINER_OF(stream, struct ring, stream);

    if (stream->has_hung_up)
        return size;

    size_t room = count_room(ring, size), count = MIN(size, room);
    size_t at = ring->written % RING_BUFFER_BYTES, first = MIN(count, RING_BUFFER_BYTES - at);

    if (!count)
        return 0;
    memcpy(ring->own->buffer + at, from, first);
    memcpy(ring->own->buffer, (const uint8_t *)from + first, count - first);
    atomic_store(&ring->own->written, ring->written += count);
    wake_peer(ring, POLLIN);
    return count;
}

static int ring_before_sleep(struct task_stream *stream, int wanted)
{
    struct ring *ring = CONTAINER_OF(stream, struct ring, stream);

    ring->is_sleeping = true;
    atomic_store(&ring->own->wanted, (uint32_t)wanted);
    return (wanted & POLLIN && count_unread(ring)) || (wanted & POLLOUT && count_room(ring, 1)) ||
                   (wanted && stream->has_hung_up) || stream->state != TASK_STREAM_OPEN
               ? TASK_STREAM_READY
               : POLLIN;
}

static void ring_after_poll(struct task_stream *stream, int events)
{
    struct ring *ring = CONTAINER_OF(stream, struct ring, stream);
    char wakeups[256];

    if (ring->is_sleeping)
        atomic_store(&ring->own->wanted, 0);
    ring->is_sleeping = false;
    if (events & (POLLHUP | POLLERR) ||
        (events & POLLIN && !recv(stream->fd, wakeups, sizeof(wakeups), MSG_DONTWAIT)))
        stream->has_hung_up = true;
}

static void ring_close(struct task_stream *stream)
{
    struct ring *ring = CONTAINER_OF(stream, struct ring, stream);

    if (ring->mapping)
        munmap(ring->mapping, sizeof(*ring->mapping));
    close(stream->fd);
    free(ring);
}

struct task_stream *ring_open(struct ring_memory *memory, bool owns_memory, enum ring_side side,
                              int socket)
{
    static const struct task_stream_kind kind = {ring_read, ring_write, ring_before_sleep,
                                                 ring_after_poll, ring_close};
    struct ring *ring = xcalloc(1, sizeof(*ring));

    *ring = (struct ring){{&kind, socket},
                          owns_memory ? memory : NULL,
                          &memory->halves[side],
                          &memory->halves[!side]};
    return &ring->stream;
}

#include "worker/node/probe_client.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/os/process.h"
#include "base/os/spawn.h"
#include "worker/ipc/probe.h"

#define TOPOLOGY_PATIENCE_US (30 * SECOND_US)
#define LIFETIME_US (600 * SECOND_US)
#define HANGS "the NVIDIA driver hangs; check it with nvidia-smi"

bool prober_open(struct prober *prober, struct error *error)
{
    *prober = (struct prober){.fd = -1, .retired_fd = -1, .deadline_us = NEVER_US};
    return program_find("gpool-probe", &prober->program, error);
}

/* A probe ends when its socket closes. */
void prober_close(struct prober *prober)
{
    close_once(&prober->fd);
    close_once(&prober->retired_fd);
    buffer_free(&prober->received);
    prober->killed = false;
}

static bool start(struct prober *prober)
{
    int ends[2];

    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return FAIL(&prober->failure, "cannot ask the NVIDIA driver: %s", strerror(errno));
    prober->pid = program_start((char *[]){prober->program.text, NULL},
                                (int[]){ends[1], ends[1], STDERR_FILENO}, 3, &prober->failure);
    prober->born_us = clock_steady_us();
    prober->fd = ends[0];
    close(ends[1]);
    if (prober->pid < 0)
        close_once(&prober->fd);
    return prober->pid >= 0;
}

static void ask(struct prober *prober, char question, int64_t patience_us)
{
    prober->deadline_us = clock_steady_us();
    /* One that even SIGKILL has not ended is stuck in the driver, and others would join it. */
    if (prober->killed)
        error_set(&prober->failure, HANGS);
    else if (prober->fd >= 0 || start(prober))
        prober->deadline_us += patience_us;
    if (prober->fd >= 0 && !prober->killed)
        send(prober->fd, &question, 1, MSG_NOSIGNAL);
}

void prober_ask(struct prober *prober, int64_t patience_us, bool afresh)
{
    if (prober->fd >= 0 && !prober->killed &&
        (afresh || clock_steady_us() > prober->born_us + LIFETIME_US)) {
        close_once(&prober->retired_fd);
        prober->retired_fd = prober->fd;
        prober->fd = -1;
    }
    ask(prober, PROBE_ASK_GPUS, patience_us);
}

/* Returns whether the probe is still there. */
static bool receive(struct prober *prober)
{
    char chunk[4096];
    ssize_t got;

    while ((got = recv(prober->fd, chunk, sizeof(chunk), MSG_DONTWAIT)) > 0)
        buffer_add(&prober->received, chunk, (size_t)got);
    return got < 0 && errno == EAGAIN;
}

static void *unpack(const struct buffer *received, struct arena *arena,
                    const ProtobufCMessageDescriptor *type)
{
    const uint8_t *bytes = (const uint8_t *)received->data;

    if (received->len < PROBE_LENGTH_BYTES ||
        received->len - PROBE_LENGTH_BYTES != get_big_endian(bytes, PROBE_LENGTH_BYTES))
        return NULL;
    return codec_unpack(arena, type,
                        blob_of(bytes + PROBE_LENGTH_BYTES, received->len - PROBE_LENGTH_BYTES));
}

/* Returns whether the question is settled; `*answer` is then NULL if it failed. */
static bool hear(struct prober *prober, struct arena *arena, const ProtobufCMessageDescriptor *type,
                 void **answer)
{
    bool asked = prober->deadline_us != NEVER_US, gone = prober->fd >= 0 && !receive(prober);

    *answer = asked && !prober->killed ? unpack(&prober->received, arena, type) : NULL;
    if (gone && !prober->killed)
        error_set(&prober->failure, "the NVIDIA driver crashes; check it with nvidia-smi");
    if (gone)
        prober_close(prober);
    if (!asked || (!*answer && !gone && clock_steady_us() < prober->deadline_us))
        return false;
    if (!*answer && prober->fd >= 0 && !prober->killed) {
        error_set(&prober->failure, HANGS);
        signal_process(prober->pid, SIGKILL);
        prober->killed = true;
    }
    close_once(&prober->retired_fd);
    buffer_free(&prober->received);
    prober->deadline_us = NEVER_US;
    return true;
}

Topology *prober_topology(struct prober *prober, struct arena *arena)
{
    void *topology;

    ask(prober, PROBE_ASK_TOPOLOGY, TOPOLOGY_PATIENCE_US);
    while (!hear(prober, arena, &topology__descriptor, &topology))
        poll(&(struct pollfd){prober->fd, POLLIN}, 1, clock_timeout_ms(prober->deadline_us));
    return topology;
}

Probe *prober_take(struct prober *prober, struct arena *arena)
{
    void *answer;

    if (!hear(prober, arena, &probe__descriptor, &answer))
        return NULL;
    if (answer)
        return answer;

    ARENA_NEW(arena, Probe, failed, PROBE__INIT);

    failed->driver_fault = arena_strdup(arena, prober->failure.text);
    return failed;
}

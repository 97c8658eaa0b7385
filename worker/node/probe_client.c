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
#include "proto/model/gpu_vendor.h"
#include "worker/ipc/probe.h"

#define TOPOLOGY_TIMEOUT_US (30 * SECOND_US)
/* A probe is replaced at this age, so that an upgrade of the driver is noticed. */
#define PROBE_LIFETIME_US (600 * SECOND_US)

/* `symptom` is a verb, such as "hangs". */
static void set_driver_failure(struct probe_client *client, const char *symptom)
{
    error_set(&client->failure, "the %s driver %s; check it with %s", gpu_vendor()->name, symptom,
              gpu_vendor()->status_command);
}

bool probe_client_open(struct probe_client *client, struct error *error)
{
    *client = (struct probe_client){.fd = -1, .previous_fd = -1, .deadline_us = NEVER_US};
    return spawn_find_program("gpool-probe", &client->program, error);
}

/* A probe exits when its socket closes. */
void probe_client_close(struct probe_client *client)
{
    close_once(&client->fd);
    close_once(&client->previous_fd);
    buffer_free(&client->received);
    client->killed = false;
}

static bool start(struct probe_client *client)
{
    int ends[2];

    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return FAIL(&client->failure, "cannot ask the %s driver: %s", gpu_vendor()->name,
                    strerror(errno));
    client->pid = spawn_program((char *[]){client->program.text, NULL},
                                (int[]){ends[1], ends[1], STDERR_FILENO}, 3, &client->failure);
    client->started_us = clock_steady_us();
    client->fd = ends[0];
    close(ends[1]);
    if (client->pid < 0)
        close_once(&client->fd);
    return client->pid >= 0;
}

static void ask(struct probe_client *client, char question, int64_t timeout_us)
{
    client->deadline_us = clock_steady_us();
    /* A probe that SIGKILL has not ended is stuck in the driver, and a new one would stick too. */
    if (client->killed)
        set_driver_failure(client, "hangs");
    else if (client->fd >= 0 || start(client))
        client->deadline_us += timeout_us;
    if (client->fd >= 0 && !client->killed)
        send(client->fd, &question, 1, MSG_NOSIGNAL);
}

void probe_client_ask_gpus(struct probe_client *client, int64_t timeout_us, bool in_new_probe)
{
    if (client->fd >= 0 && !client->killed &&
        (in_new_probe || clock_steady_us() > client->started_us + PROBE_LIFETIME_US)) {
        close_once(&client->previous_fd);
        client->previous_fd = client->fd;
        client->fd = -1;
    }
    ask(client, PROBE_ASK_GPUS, timeout_us);
}

/* Reads what has arrived, and returns whether the probe is still running. */
static bool receive(struct probe_client *client)
{
    char chunk[4096];
    ssize_t got;

    while ((got = recv(client->fd, chunk, sizeof(chunk), MSG_DONTWAIT)) > 0)
        buffer_add(&client->received, chunk, (size_t)got);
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

/* Returns whether the question has been answered or has failed; `*answer` is NULL if it failed. */
static bool poll_answer(struct probe_client *client, struct arena *arena,
                        const ProtobufCMessageDescriptor *type, void **answer)
{
    bool asked = client->deadline_us != NEVER_US, gone = client->fd >= 0 && !receive(client);

    *answer = asked && !client->killed ? unpack(&client->received, arena, type) : NULL;
    if (gone && !client->killed)
        set_driver_failure(client, "crashes");
    if (gone)
        probe_client_close(client);
    if (!asked || (!*answer && !gone && clock_steady_us() < client->deadline_us))
        return false;
    if (!*answer && client->fd >= 0 && !client->killed) {
        set_driver_failure(client, "hangs");
        signal_process(client->pid, SIGKILL);
        client->killed = true;
    }
    close_once(&client->previous_fd);
    buffer_free(&client->received);
    client->deadline_us = NEVER_US;
    return true;
}

Topology *probe_client_read_topology(struct probe_client *client, struct arena *arena)
{
    void *topology;

    ask(client, PROBE_ASK_TOPOLOGY, TOPOLOGY_TIMEOUT_US);
    while (!poll_answer(client, arena, &topology__descriptor, &topology))
        poll(&(struct pollfd){client->fd, POLLIN}, 1, clock_timeout_ms(client->deadline_us));
    return topology;
}

Probe *probe_client_receive_gpus(struct probe_client *client, struct arena *arena)
{
    void *answer;

    if (!poll_answer(client, arena, &probe__descriptor, &answer))
        return NULL;
    if (answer)
        return answer;

    ARENA_NEW(arena, Probe, failed, PROBE__INIT);

    failed->driver_fault = arena_strdup(arena, client->failure.text);
    return failed;
}

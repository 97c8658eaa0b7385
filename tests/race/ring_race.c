/*
 * Two threads stream data both ways through one ring, under the thread sanitizer. They share one
 * mapping, because the sanitizer identifies memory by its address. A lost wake-up would hang them.
 */
#include <pthread.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"
#include "proto/tasks/poller.h"
#include "proto/tasks/ring.h"
#include "tests/unit/random.h"

enum {
    ROUNDS = 3000,
    MOST_BYTES = RING_BUFFER_BYTES + RING_BUFFER_BYTES / 2,
    PERIOD = 251
};

struct side {
    struct task_stream *stream;
    bool spins;
    uint8_t pattern[MOST_BYTES + PERIOD], in[MOST_BYTES];
    uint64_t written, read;
};

static bool pass(struct side *side, uint64_t end)
{
    size_t put = task_stream_write(side->stream, side->pattern + side->written % PERIOD,
                                   MIN(end - side->written, MOST_BYTES));
    size_t got = task_stream_read(side->stream, side->in, MIN(end - side->read, MOST_BYTES));

    if (memcmp(side->in, side->pattern + side->read % PERIOD, got) != 0 ||
        side->stream->state != TASK_STREAM_OPEN)
        die("the stream is wrong after byte %ju", (uintmax_t)side->read);
    side->written += put;
    side->read += got;
    return put || got;
}

static void *run(void *context)
{
    struct side *side = context;
    struct poller poller = {0};
    uint64_t seed = 1, end = 0;

    for (size_t i = 0; i < sizeof(side->pattern); i++)
        side->pattern[i] = (uint8_t)(i % PERIOD);
    for (int round = 0; round < ROUNDS; round++) {
        end += 1 + random_below(&seed, round % 50 ? 200 : 2 * MOST_BYTES);
        poller.spins = side->spins && round % 3;
        while (side->written < end || side->read < end) {
            if (!poller_pause(&poller, pass(side, end), clock_steady_ns()))
                continue;
            poller_watch(&poller, side->stream,
                         (side->read < end ? POLLIN : 0) | (side->written < end ? POLLOUT : 0));
            poller_wait(&poller, NEVER_US);
        }
    }
    poller_free(&poller);
    return NULL;
}

int main(void)
{
    static struct side sides[2] = {{.spins = true}};
    struct error error;
    int memory = ring_memory_make(&error), pair[2];
    struct ring_memory *mapped = memory >= 0 ? ring_memory_map(memory) : NULL;
    pthread_t other;

    if (!mapped || socketpair(AF_UNIX, SOCK_STREAM, 0, pair) != 0)
        die("cannot make a ring");
    for (int side = RING_CLIENT; side <= RING_EXECUTOR; side++)
        sides[side].stream = ring_open(mapped, false, side, pair[side]);
    if (pthread_create(&other, NULL, run, &sides[1]) != 0)
        die("cannot start a thread");
    run(&sides[0]);
    pthread_join(other, NULL);
    printf("%ju bytes each way\n", (uintmax_t)sides[1].read);
    return EXIT_SUCCESS;
}

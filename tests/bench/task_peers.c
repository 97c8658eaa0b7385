/*
 * What the links are measured against: 128 bytes there and back between two processes, one at a
 * time. Prints the median and the 99th percentile in microseconds, and the round trips a second.
 *
 *     task-peers ring COUNT
 *     task-peers echo|ask plain|curve ENDPOINT COUNT
 */
#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>
#include <zmq.h>

#include "base/clock.h"
#include "base/log.h"

enum {
    TASK_BYTES = 128,
    KEY_BYTES = 32,
    KEY_TEXT_BYTES = 41
};

struct slot {
    _Alignas(128) _Atomic size_t count;
    char bytes[TASK_BYTES];
};

static char task[TASK_BYTES];

static void time_trips(void (*trip)(void *context, size_t number), void *context, size_t count)
{
    uint64_t *spans = xcalloc(count, sizeof(*spans));

    trip(context, 1);

    int64_t began_ns = clock_steady_ns(), last_ns = began_ns;

    for (size_t i = 0; i < count; i++) {
        trip(context, i + 2);
        spans[i] = (uint64_t)(clock_steady_ns() - last_ns);
        last_ns += (int64_t)spans[i];
    }
    qsort(spans, count, sizeof(*spans), compare_u64);

    uint64_t median_ns = spans[count / 2], tail_ns = spans[count * 99 / 100];

    printf("%f %f %f\n", (double)median_ns / 1000, (double)tail_ns / 1000,
           (double)count * 1e9 / (double)(last_ns - began_ns));
    free(spans);
}

static void put(struct slot *slot, size_t number)
{
    memcpy(slot->bytes, task, TASK_BYTES);
    atomic_store_explicit(&slot->count, number, memory_order_release);
}

static void get(struct slot *slot, size_t number)
{
    while (atomic_load_explicit(&slot->count, memory_order_acquire) != number)
        continue;
    memcpy(task, slot->bytes, TASK_BYTES);
}

static void ring_trip(void *slots, size_t number)
{
    put(slots, number);
    get((struct slot *)slots + 1, number);
}

static void measure_ring(size_t count)
{
    struct slot *slots =
        mmap(NULL, 2 * sizeof(*slots), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    pid_t pid = slots == MAP_FAILED ? -1 : fork();

    if (pid < 0)
        die("cannot start a peer");
    if (pid) {
        time_trips(ring_trip, slots, count);
        wait(NULL);
    }
    for (size_t number = 1; !pid && number <= count + 1; number++) {
        get(slots, number);
        put(slots + 1, number);
    }
}

static void zmq_trip(void *socket, size_t number)
{
    (void)number;
    zmq_send(socket, task, TASK_BYTES, 0);
    zmq_recv(socket, task, TASK_BYTES, 0);
}

static void use_curve(void *socket, bool is_server)
{
    char secret[KEY_TEXT_BYTES], public[KEY_TEXT_BYTES];

    zmq_z85_encode(secret, (const uint8_t[KEY_BYTES]){1}, KEY_BYTES);
    zmq_curve_public(public, secret);
    if (zmq_setsockopt(socket, ZMQ_CURVE_SECRETKEY, secret, sizeof(secret)) != 0 ||
        (is_server ? zmq_setsockopt(socket, ZMQ_CURVE_SERVER, &(int){1}, sizeof(int))
                   : zmq_setsockopt(socket, ZMQ_CURVE_SERVERKEY, public, sizeof(public)) ||
                         zmq_setsockopt(socket, ZMQ_CURVE_PUBLICKEY, public, sizeof(public))))
        die("cannot use CURVE");
}

int main(int argc, char **argv)
{
    size_t count = strtoul(argv[argc - 1], NULL, 10);

    if (!count || (argc != 3 && argc != 5))
        die("see the head of task_peers.c");
    if (argc == 3) {
        measure_ring(count);
        return EXIT_SUCCESS;
    }

    bool echoes = strcmp(argv[1], "echo") == 0;
    void *context = zmq_ctx_new(), *socket = zmq_socket(context, ZMQ_DEALER);

    if (strcmp(argv[2], "curve") == 0)
        use_curve(socket, echoes);
    if ((echoes ? zmq_bind : zmq_connect)(socket, argv[3]) != 0)
        die("cannot use %s", argv[3]);
    if (!echoes)
        time_trips(zmq_trip, socket, count);
    for (size_t i = 0; echoes && i <= count; i++) {
        zmq_recv(socket, task, TASK_BYTES, 0);
        zmq_send(socket, task, TASK_BYTES, 0);
    }
    zmq_close(socket);
    return zmq_ctx_term(context);
}

/* The two ends of a reliable UDP connection, over a simulated network. */
#include <criterion/criterion.h>
#include <string.h>

#include "base/clock.h"
#include "proto/tasks/reliable_udp.h"
#include "tests/unit/random.h"

#define PATIENCE_US (30 * SECOND_US)
enum {
    STEP_US = 100,
    PERIOD = 251,
    PIECE_BYTES = 20000
};

struct packet {
    int to;
    int64_t due_us;
    size_t size;
    uint8_t bytes[DATAGRAM_MOST_BYTES];
};

static struct {
    struct reliable_udp *ends[2];
    uint64_t written[2], read[2], seed, packets, dropped;
    VEC(struct packet) flying;
    uint32_t loss_percent, duplicate_percent, jitter_us, most_flying;
    int64_t now_us;
} net;
static uint8_t pattern[PIECE_BYTES + PERIOD];
static const struct reliable_udp_secret secret = {"an id", "one key", "another"};

static void tear_down(void)
{
    free(net.ends[0]);
    free(net.ends[1]);
    VEC_FREE(net.flying);
}

static void set_up(void)
{
    crypto_start();
    memset(&net, 0, sizeof(net));
    net.now_us = SECOND_US;
    for (int end = 0; end < 2; end++)
        net.ends[end] = reliable_udp_new(&secret, end == 0, PATIENCE_US);
    for (size_t i = 0; i < sizeof(pattern); i++)
        pattern[i] = (uint8_t)(i % PERIOD);
}

TestSuite(reliable_udp, .init = set_up, .fini = tear_down, .timeout = 120);

static void transmit(int end)
{
    struct packet packet = {!end};

    while ((packet.size = reliable_udp_next_datagram(net.ends[end], packet.bytes, net.now_us))) {
        net.packets++;
        for (int copy = 0; copy <= (random_below(&net.seed, 100) < net.duplicate_percent); copy++) {
            packet.due_us = net.now_us + STEP_US + random_below(&net.seed, net.jitter_us + 1);
            if (random_below(&net.seed, 100) < net.loss_percent ||
                (net.most_flying && !end && net.flying.len >= net.most_flying))
                net.dropped++;
            else
                VEC_PUSH(net.flying, packet);
        }
    }
}

static void deliver(void)
{
    size_t kept = 0;

    net.now_us += STEP_US;
    VEC_EACH (packet, net.flying) {
        if (packet->due_us <= net.now_us)
            reliable_udp_receive(net.ends[packet->to], blob_of(packet->bytes, packet->size),
                                 net.now_us);
        else
            net.flying.items[kept++] = *packet;
    }
    net.flying.len = kept;
}

static void step(int end, uint64_t total, bool reads)
{
    uint8_t in[PIECE_BYTES];
    size_t size = random_below(&net.seed, PIECE_BYTES);
    size_t got = reads ? reliable_udp_read(net.ends[end], in, sizeof(in)) : 0;

    if (memcmp(in, pattern + net.read[end] % PERIOD, got) != 0)
        cr_assert_fail("wrong bytes after %ju", (uintmax_t)net.read[end]);
    net.read[end] += got;
    net.written[end] += reliable_udp_write(net.ends[end], pattern + net.written[end] % PERIOD,
                                           MIN(size, total - net.written[end]));
    transmit(end);
}

Test(reliable_udp, every_byte_arrives_once_and_in_order_whatever_the_network_does)
{
    for (uint64_t seed = 1; seed <= 40; seed++) {
        tear_down();
        set_up();
        net.seed = seed;
        net.loss_percent = random_below(&net.seed, 30);
        net.duplicate_percent = random_below(&net.seed, 20);
        net.jitter_us = random_below(&net.seed, 3000);

        uint64_t totals[] = {random_below(&net.seed, 1 << 20), random_below(&net.seed, 1 << 20)};

        while (net.ends[0]->state == RELIABLE_UDP_OPEN || !reliable_udp_finish(net.ends[1])) {
            /* Readers pause, so that the windows fill. */
            for (int end = 0; end < 2; end++)
                step(end, totals[end], (net.now_us >> 17) % 3 != end);
            if (net.written[1] == totals[1] && net.read[1] == totals[0])
                reliable_udp_finish(net.ends[1]);
            deliver();
            if (net.now_us > 120 * SECOND_US)
                cr_assert_fail("seed %ju is stuck", (uintmax_t)seed);
        }
        cr_assert(net.ends[0]->state == RELIABLE_UDP_ENDED && net.read[0] == totals[1] &&
                      net.read[1] == totals[0],
                  "seed %ju", (uintmax_t)seed);
    }
}

Test(reliable_udp, a_clean_network_carries_nothing_twice_and_an_idle_connection_sleeps)
{
    for (int i = 0; i < 1000; i++, deliver())
        for (int end = 0; end < 2; end++)
            step(end, 1 << 20, true);
    for (int end = 0; end < 2; end++)
        cr_assert(net.read[end] == 1 << 20 && !net.ends[end]->retransmissions &&
                  reliable_udp_deadline_us(net.ends[end]) == NEVER_US);
}

Test(reliable_udp, the_window_yields_to_a_bottleneck)
{
    net.most_flying = 8;
    for (; net.read[1] < 4 << 20; deliver()) {
        step(0, 4 << 20, true);
        step(1, 0, true);
    }
    cr_assert(net.dropped && net.dropped < net.packets / 5, "%ju of %ju", (uintmax_t)net.dropped,
              (uintmax_t)net.packets);
}

Test(reliable_udp, a_silent_peer_breaks_the_connection_but_a_pause_of_this_end_does_not)
{
    net.loss_percent = 100;
    net.ends[0]->awaits_reply = true;
    transmit(0);
    net.now_us += 10 * PATIENCE_US;

    int64_t back_us = net.now_us;

    for (; net.ends[0]->state == RELIABLE_UDP_OPEN; net.now_us += MILLISECOND_US)
        transmit(0);
    cr_assert(llabs(net.now_us - back_us - PATIENCE_US) < SECOND_US);
}

Test(reliable_udp, no_altered_repeated_or_reflected_datagram_is_accepted)
{
    uint8_t first[DATAGRAM_MOST_BYTES], later[DATAGRAM_MOST_BYTES];

    reliable_udp_write(net.ends[0], "secret text", 11);

    size_t size = reliable_udp_next_datagram(net.ends[0], first, net.now_us);

    cr_assert(size && !memmem(first, size, "secret", 6));
    for (size_t bit = 0; bit < 8 * size; bit++) {
        first[bit / 8] ^= (uint8_t)(1U << bit % 8);
        cr_assert(!reliable_udp_receive(net.ends[1], blob_of(first, size), net.now_us) &&
                  !reliable_udp_receive(net.ends[1], blob_of(later, 0), net.now_us));
        first[bit / 8] ^= (uint8_t)(1U << bit % 8);
        cr_assert(!reliable_udp_receive(net.ends[1], blob_of(first, bit / 8), net.now_us));
    }
    cr_assert(!reliable_udp_receive(net.ends[0], blob_of(first, size), net.now_us));
    cr_assert(reliable_udp_receive(net.ends[1], blob_of(first, size), net.now_us));
    for (uint64_t number = 2; number < UINT64_C(3) * REPLAY_WINDOW; number++) {
        cr_assert(!reliable_udp_receive(net.ends[1], blob_of(first, size), net.now_us));
        cr_assert(
            reliable_udp_receive(net.ends[1],
                                 blob_of(later, datagram_seal(&(struct datagram){number}, secret.id,
                                                              secret.from_client, later)),
                                 net.now_us));
    }
}

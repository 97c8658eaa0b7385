/*
 * The datagrams of a flow, and the frames in its stream. The input is a list of datagrams, each
 * after 2 bytes for its size and one for what else happens. Each is tried as it is, and sealed.
 */
#include <sodium.h>
#include <string.h>

#include "base/clock.h"
#include "proto/tasks/framer.h"
#include "proto/tasks/reliable_udp.h"
#include "tests/fuzz/fuzz.h"

enum {
    WRITES = 1,
    READS = 2,
    FINISHES = 4,
    SKIPS_NUMBERS = 8,
    PAUSE_SHIFT = 4
};

static const struct flow_secret secret = {"flow", "one key", "another"};
static struct flow *flow;

void fuzz_seeds(struct arena *arena)
{
    struct buffer seed = {0};

    (void)arena;
    for (uint8_t i = 0; i < 6; i++) {
        uint8_t entry[3 + DATAGRAM_HEAD_BYTES + 7] = {0, sizeof(entry) - 3, (uint8_t)(i * 19 + 1),
                                                      DATAGRAM_SEGMENT};

        entry[3 + 8] = entry[3 + 16] = i;
        entry[3 + 24] = i ^ 1;
        entry[3 + 25] = 1;
        memcpy(entry + 3 + DATAGRAM_HEAD_BYTES, (uint8_t[]){6, FRAME_TASK << 4, 0, 0, 2, 'h', 'i'},
               7);
        buffer_add(&seed, entry, sizeof(entry));
    }
    seed_bytes(blob_of(seed.data, seed.len));
    buffer_free(&seed);
}

static blob seal(blob body, uint64_t number)
{
    size_t size = DATAGRAM_CLEAR_BYTES + body.len + DATAGRAM_TAG_BYTES;
    uint8_t *out = malloc(size);

    REQUIRE(out);
    memcpy(out, secret.id, FLOW_ID_BYTES);
    put_big_endian(out + FLOW_ID_BYTES, number, sizeof(number));
    crypto_aead_chacha20poly1305_ietf_encrypt(out + DATAGRAM_CLEAR_BYTES, NULL, body.data, body.len,
                                              out, DATAGRAM_CLEAR_BYTES, NULL, out + 4,
                                              secret.from_client);
    return blob_of(out, size);
}

static size_t read_flow(struct conduit *conduit, void *to, size_t most)
{
    (void)conduit;
    return flow_read(flow, to, most);
}

static void close_nothing(struct conduit *conduit)
{
    (void)conduit;
}

static void read_frames(struct framer *framer)
{
    struct frame frame;

    while (framer_fill(framer))
        for (; framer_peek(framer, &frame); framer_skip(framer, &frame))
            REQUIRE(frame.body + frame.size <= framer->in.data + framer->in.len);
}

void fuzz_one(struct arena *arena, blob input)
{
    static const struct conduit_kind kind = {.read = read_flow, .close = close_nothing};
    static const uint8_t some[3 * DATAGRAM_MOST_PAYLOAD_BYTES];
    struct framer framer = {&(struct conduit){&kind}};
    uint8_t out[DATAGRAM_MOST_BYTES];
    uint64_t number = 0;
    int64_t now_us = SECOND_US;

    (void)arena;
    flow = flow_new(&secret, false, SECOND_US);
    while (input.len) {
        size_t size = fuzz_take_number(&input, 2);
        uint64_t deeds = fuzz_take_number(&input, 1);
        blob body = fuzz_take(&input, size);
        blob sealed = seal(body, number += deeds & SKIPS_NUMBERS ? REPLAY_WINDOW / 2 : 1);

        now_us += (INT64_C(16) << (deeds >> PAUSE_SHIFT));
        if (deeds & WRITES)
            flow_write(flow, some, sizeof(some));
        if (deeds & FINISHES)
            flow_finish(flow);
        for (int count = 0; flow_speak(flow, out, now_us); count++)
            REQUIRE(count <= FLOW_WINDOW);
        REQUIRE(flow_deadline_us(flow) > now_us);
        REQUIRE(!flow_hear(flow, body, now_us));
        flow_hear(flow, sealed, now_us);
        REQUIRE(!flow_hear(flow, sealed, now_us));
        free(sealed.data);
        if (deeds & READS)
            read_frames(&framer);
        REQUIRE(flow->flying + flow->lost <= flow->sent - flow->released);
        REQUIRE(flow->arrived_end - flow->consumed <= FLOW_WINDOW);
    }
    framer_free(&framer);
    free(flow);
}

/*
 * Feeds datagrams to a reliable UDP connection, and parses the frames in its stream. In the input,
 * each datagram follows 2 bytes for its size and one byte that chooses what else happens. Each is
 * tried as it is, and again with a correct seal.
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

static const struct reliable_udp_secret secret = {"flow", "one key", "another"};
static struct reliable_udp *connection;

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
    memcpy(out, secret.id, RELIABLE_UDP_ID_BYTES);
    put_big_endian(out + RELIABLE_UDP_ID_BYTES, number, sizeof(number));
    crypto_aead_chacha20poly1305_ietf_encrypt(out + DATAGRAM_CLEAR_BYTES, NULL, body.data, body.len,
                                              out, DATAGRAM_CLEAR_BYTES, NULL, out + 4,
                                              secret.from_client);
    return blob_of(out, size);
}

static size_t read_connection(struct task_stream *stream, void *to, size_t most)
{
    (void)stream;
    return reliable_udp_read(connection, to, most);
}

static void close_nothing(struct task_stream *stream)
{
    (void)stream;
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
    static const struct task_stream_kind kind = {.read = read_connection, .close = close_nothing};
    static const uint8_t some[3 * DATAGRAM_MOST_PAYLOAD_BYTES];
    struct framer framer = {&(struct task_stream){&kind}};
    uint8_t out[DATAGRAM_MOST_BYTES];
    uint64_t number = 0;
    int64_t now_us = SECOND_US;

    (void)arena;
    connection = reliable_udp_new(&secret, false, SECOND_US);
    while (input.len) {
        size_t size = fuzz_take_number(&input, 2);
        uint64_t deeds = fuzz_take_number(&input, 1);
        blob body = fuzz_take(&input, size);
        blob sealed = seal(body, number += deeds & SKIPS_NUMBERS ? REPLAY_WINDOW / 2 : 1);

        now_us += (INT64_C(16) << (deeds >> PAUSE_SHIFT));
        if (deeds & WRITES)
            reliable_udp_write(connection, some, sizeof(some));
        if (deeds & FINISHES)
            reliable_udp_finish(connection);
        for (int count = 0; reliable_udp_next_datagram(connection, out, now_us); count++)
            REQUIRE(count <= RELIABLE_UDP_WINDOW);
        REQUIRE(reliable_udp_deadline_us(connection) > now_us);
        REQUIRE(!reliable_udp_receive(connection, body, now_us));
        reliable_udp_receive(connection, sealed, now_us);
        REQUIRE(!reliable_udp_receive(connection, sealed, now_us));
        free(sealed.data);
        if (deeds & READS)
            read_frames(&framer);
        REQUIRE(connection->flying + connection->lost <= connection->sent - connection->released);
        REQUIRE(connection->arrived_end - connection->consumed <= RELIABLE_UDP_WINDOW);
    }
    framer_free(&framer);
    free(connection);
}

/*
 * One datagram of a flow, sealed with ChaCha20-Poly1305 under the key of its direction:
 *
 *     flow(8) | number(8) | sealed: flags(1) | consumed(8) | echo(8) | sequence(8) |
 *                                   map size(1) | map | payload | tag(16)
 *
 * A number is never used twice, not for a retransmission either, and is the nonce.
 */
#pragma once

#include "proto/auth/keys.h"

enum {
    DATAGRAM_MOST_BYTES = 1372, /* for an MTU of 1400 */
    DATAGRAM_MOST_MAP_BYTES = 32,
    DATAGRAM_CLEAR_BYTES = 16,
    DATAGRAM_HEAD_BYTES = 26,
    DATAGRAM_TAG_BYTES = 16,
    DATAGRAM_MOST_PAYLOAD_BYTES = DATAGRAM_MOST_BYTES - DATAGRAM_CLEAR_BYTES - DATAGRAM_HEAD_BYTES -
                                  DATAGRAM_MOST_MAP_BYTES - DATAGRAM_TAG_BYTES,
    RELIABLE_UDP_ID_BYTES = 8,
    REPLAY_WINDOW = 1024
};

enum datagram_flag {
    DATAGRAM_SEGMENT = 1, /* `sequence` and the payload count */
    DATAGRAM_LAST = 2,    /* of the segments */
    DATAGRAM_PROBE = 4,   /* to be acknowledged at once */
    DATAGRAM_RESET = 8    /* its sender has let go of the flow */
};

struct datagram {
    uint64_t number; /* from 1 */
    uint8_t flags;
    uint64_t consumed; /* how many segments its sender is done with */
    uint64_t echo;     /* the highest number that its sender has seen */
    uint64_t sequence;
    blob map; /* a bit for each segment from `consumed` on, lowest first: whether it has arrived */
    blob payload;
};

/* The numbers that have been seen. Those that are too old to tell count as seen. */
struct replay_guard {
    uint64_t highest;
    uint64_t numbers[REPLAY_WINDOW];
};

/* Returns its size, of at most DATAGRAM_MOST_BYTES. */
size_t datagram_seal(const struct datagram *datagram, const uint8_t *reliable_udp_id,
                     const uint8_t *key, uint8_t *out);
/* False if it is forged, repeated or malformed. Its blobs then point into `room`, as large. */
bool datagram_open(struct datagram *datagram, blob sealed, const uint8_t *key,
                   struct replay_guard *guard, uint8_t *room);

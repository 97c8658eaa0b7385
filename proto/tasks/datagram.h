/*
 * One datagram of a reliable UDP connection, encrypted with ChaCha20-Poly1305 under the key for its
 * direction:
 *
 *     connection id(8) | number(8) | encrypted: flags(1) | consumed(8) | echo(8) | sequence(8) |
 *                                               map size(1) | map | payload | tag(16)
 *
 * The number serves as the nonce. It is never used twice, not even for a retransmission.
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
    DATAGRAM_SEGMENT = 1, /* `sequence` and the payload are valid */
    DATAGRAM_LAST = 2,    /* this is the stream's last segment */
    DATAGRAM_PROBE = 4,   /* the receiver should acknowledge at once */
    DATAGRAM_RESET = 8    /* the sender has closed the connection */
};

struct datagram {
    uint64_t number; /* from 1 */
    uint8_t flags;
    uint64_t consumed; /* how many segments the sender's application has read */
    uint64_t echo;     /* the highest datagram number that the sender has received */
    uint64_t sequence;
    blob map; /* a bit for each segment from `consumed` on, lowest first: whether it has arrived */
    blob payload;
};

/* The datagram numbers that have been received. Any number older than the window counts as seen. */
struct replay_guard {
    uint64_t highest;
    uint64_t numbers[REPLAY_WINDOW];
};

/* Encrypts a datagram into `out`. Returns its size, which is at most DATAGRAM_MOST_BYTES. */
size_t datagram_seal(const struct datagram *datagram, const uint8_t *reliable_udp_id,
                     const uint8_t *key, uint8_t *out);
/*
 * Decrypts a datagram into DATAGRAM_MOST_BYTES at `room`, where its blobs then point. Returns false
 * if it is forged, repeated or malformed.
 */
bool datagram_open(struct datagram *datagram, blob sealed, const uint8_t *key,
                   struct replay_guard *guard, uint8_t *room);

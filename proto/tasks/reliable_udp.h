/*
 * A reliable, ordered stream in each direction over datagrams. It does no I/O: the caller moves the
 * datagrams and passes in the time.
 *
 * The stream is cut into numbered segments. A sender keeps each one until the peer's application
 * has read it, which bounds the memory at both ends. A segment counts as lost once later datagrams
 * have arrived without it. The congestion window doubles each round trip until the first loss.
 * After that it grows by one each round trip, and shrinks by 30% in each round trip that has a
 * loss.
 */
#pragma once

#include "proto/tasks/datagram.h"

enum {
    RELIABLE_UDP_WINDOW = 8 * DATAGRAM_MOST_MAP_BYTES
};

/* The id and keys of one connection. Both ends get them over channels that are already secure. */
struct reliable_udp_secret {
    uint8_t id[RELIABLE_UDP_ID_BYTES];
    uint8_t from_client[KEY_BYTES], to_client[KEY_BYTES];
};

struct segment {
    enum {
        SEGMENT_ABSENT,
        SEGMENT_FLYING,
        SEGMENT_LOST,
        SEGMENT_ARRIVED
    } state;
    uint16_t size;
    bool is_last;
    uint64_t number; /* the number of the datagram that last carried it */
    int64_t sent_us;
};

struct segments {
    struct segment heads[RELIABLE_UDP_WINDOW];
    uint8_t bodies[RELIABLE_UDP_WINDOW][DATAGRAM_MOST_PAYLOAD_BYTES];
};

struct reliable_udp {
    struct reliable_udp_secret secret;
    bool is_client;
    int64_t patience_us;
    enum {
        RELIABLE_UDP_OPEN,
        RELIABLE_UDP_ENDED, /* the peer's last segment has been read */
        RELIABLE_UDP_BROKEN
    } state;
    bool has_received, is_finished;
    bool awaits_reply; /* set by the caller, so that a silent peer is probed */

    /* Sending. The first three count segments, and released <= sent <= written. */
    uint64_t released, sent, written, last_number, echo;
    uint32_t flying, lost;
    double window, threshold;
    uint64_t recovery_number; /* losses up to this datagram have already shrunk the window */
    int64_t round_trip_us, variation_us, quiet_since_us, silence_us;
    unsigned probes; /* sent since the last progress */
    uint64_t retransmissions;

    /* Receiving. */
    uint64_t consumed, arrived_end, acked_consumed;
    size_t read_bytes; /* already read from segment number `consumed` */
    unsigned unacked;  /* segments received since the last acknowledgement */
    int64_t ack_us;    /* when the next acknowledgement is due */
    struct replay_guard guard;
    struct segments out, in;
};

/* The connection breaks after probing a silent peer for `patience_us`. Free it with free(). */
struct reliable_udp *reliable_udp_new(const struct reliable_udp_secret *secret, bool is_client,
                                      int64_t patience_us);
size_t reliable_udp_write(struct reliable_udp *connection, const void *from, size_t size);
size_t reliable_udp_read(struct reliable_udp *connection, void *to, size_t most);
bool reliable_udp_can_write(const struct reliable_udp *connection);
bool reliable_udp_can_read(const struct reliable_udp *connection);
/* Ends the outgoing stream, if the window has room. Returns whether the peer has read all of it. */
bool reliable_udp_finish(struct reliable_udp *connection);

/* Processes a received datagram. Returns whether it was from the peer, and not a repeat. */
bool reliable_udp_receive(struct reliable_udp *connection, blob sealed, int64_t now_us);
/* Writes the next datagram that is due to DATAGRAM_MOST_BYTES at `out`. Returns its size, or 0. */
size_t reliable_udp_next_datagram(struct reliable_udp *connection, uint8_t *out, int64_t now_us);
/* Writes a datagram that tells the peer to close the connection. Returns its size. */
size_t reliable_udp_reset_datagram(struct reliable_udp *connection, uint8_t *out);
/* Returns when to call reliable_udp_next_datagram again, after it has returned 0. */
int64_t reliable_udp_deadline_us(const struct reliable_udp *connection);

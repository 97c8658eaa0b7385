/*
 * A reliable stream each way over datagrams. It does no I/O, and is given the time.
 *
 * The stream is cut into numbered segments. A sender keeps each until the peer's user has consumed
 * it, which bounds the memory at both ends. A segment counts as lost once a later datagram has
 * arrived without it. The congestion window doubles until the first loss, then grows by one a
 * round trip, and shrinks by 30% in each round trip with a loss.
 */
#pragma once

#include "proto/tasks/datagram.h"

enum {
    RELIABLE_UDP_WINDOW = 8 * DATAGRAM_MOST_MAP_BYTES
};

/* Made for one flow, and handed to its ends over links that are already secure. */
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
    uint64_t number; /* of the datagram that last carried it */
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
    bool awaits_reply; /* set by its user: a silent peer is to be probed */

    /* Sending. released <= sent <= written */
    uint64_t released, sent, written, last_number, echo;
    uint32_t flying, lost;
    double window, threshold;
    uint64_t recovery_number; /* a loss up to this one has shrunk the window already */
    int64_t round_trip_us, variation_us, quiet_since_us, silence_us;
    unsigned probes; /* since the last progress */
    uint64_t retransmissions;

    /* Receiving. */
    uint64_t consumed, arrived_end, told_consumed;
    size_t read_bytes; /* of the segment `consumed` */
    unsigned untold;
    int64_t tell_us;
    struct replay_guard guard;
    struct segments out, in;
};

/* It breaks after probing a silent peer for `patience_us`. Free it with free(). */
struct reliable_udp *reliable_udp_new(const struct reliable_udp_secret *secret, bool is_client,
                                      int64_t patience_us);
size_t reliable_udp_write(struct reliable_udp *connection, const void *from, size_t size);
size_t reliable_udp_read(struct reliable_udp *connection, void *to, size_t most);
bool reliable_udp_can_write(const struct reliable_udp *connection);
bool reliable_udp_can_read(const struct reliable_udp *connection);
/* Ends its own stream, if there is room. Returns whether the peer has consumed all of it. */
bool reliable_udp_finish(struct reliable_udp *connection);

/* Returns whether the datagram was the peer's, and new. */
bool reliable_udp_receive(struct reliable_udp *connection, blob sealed, int64_t now_us);
/* The next datagram that is due, into DATAGRAM_MOST_BYTES. Returns its size, or 0. */
size_t reliable_udp_next_datagram(struct reliable_udp *connection, uint8_t *out, int64_t now_us);
/* One that tells the peer to let go. */
size_t reliable_udp_reset_datagram(struct reliable_udp *connection, uint8_t *out);
/* When to call reliable_udp_next_datagram again, after it has returned 0. */
int64_t reliable_udp_deadline_us(const struct reliable_udp *connection);

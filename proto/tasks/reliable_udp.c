#include "proto/tasks/reliable_udp.h"

#include <string.h>

#include "base/clock.h"

#define SHRINK 0.7
#define FIRST_ROUND_TRIP_US (5 * MILLISECOND_US)
#define LONGEST_PROBE_US (250 * MILLISECOND_US)
enum {
    FIRST_WINDOW = 16,
    LEAST_WINDOW = 4,
    OVERTAKEN_BY = 3,
    /*
     * An acknowledgement waits this long for outgoing data to carry it, or until this many are
     * owed.
     */
    ACK_DELAY_US = 500,
    ACK_EVERY = 2,
    LEAST_PROBE_US = 3 * ACK_DELAY_US,
    MOST_DOUBLINGS = 8
};

static struct segment *head_of(struct segments *segments, uint64_t sequence)
{
    return &segments->heads[sequence % RELIABLE_UDP_WINDOW];
}

struct reliable_udp *reliable_udp_new(const struct reliable_udp_secret *secret, bool is_client,
                                      int64_t patience_us)
{
    struct reliable_udp *connection = xcalloc(1, sizeof(*connection));

    connection->secret = *secret;
    connection->is_client = is_client;
    connection->patience_us = patience_us;
    connection->window = FIRST_WINDOW;
    connection->threshold = RELIABLE_UDP_WINDOW;
    connection->ack_us = NEVER_US;
    return connection;
}

static bool last_has_room(const struct reliable_udp *connection)
{
    return connection->written > connection->sent &&
           connection->out.heads[(connection->written - 1) % RELIABLE_UDP_WINDOW].size <
               DATAGRAM_MOST_PAYLOAD_BYTES;
}

bool reliable_udp_can_write(const struct reliable_udp *connection)
{
    return !connection->is_finished &&
           (connection->written - connection->released < RELIABLE_UDP_WINDOW ||
            last_has_room(connection));
}

size_t reliable_udp_write(struct reliable_udp *connection, const void *from, size_t size)
{
    size_t done = 0;

    while (done < size && reliable_udp_can_write(connection)) {
        if (!last_has_room(connection))
            *head_of(&connection->out, connection->written++) = (struct segment){0};

        struct segment *last = head_of(&connection->out, connection->written - 1);
        size_t count = MIN(size - done, (size_t)DATAGRAM_MOST_PAYLOAD_BYTES - last->size);

        memcpy(connection->out.bodies[(connection->written - 1) % RELIABLE_UDP_WINDOW] + last->size,
               (const uint8_t *)from + done, count);
        last->size += (uint16_t)count;
        done += count;
    }
    return done;
}

bool reliable_udp_finish(struct reliable_udp *connection)
{
    if (!connection->is_finished &&
        connection->written - connection->released < RELIABLE_UDP_WINDOW) {
        *head_of(&connection->out, connection->written++) = (struct segment){.is_last = true};
        connection->is_finished = true;
    }
    return connection->is_finished && connection->released == connection->written;
}

bool reliable_udp_can_read(const struct reliable_udp *connection)
{
    return connection->state == RELIABLE_UDP_OPEN &&
           connection->in.heads[connection->consumed % RELIABLE_UDP_WINDOW].state ==
               SEGMENT_ARRIVED;
}

size_t reliable_udp_read(struct reliable_udp *connection, void *to, size_t most)
{
    size_t done = 0;

    while (done < most && reliable_udp_can_read(connection)) {
        struct segment *first = head_of(&connection->in, connection->consumed);
        size_t count = MIN(most - done, first->size - connection->read_bytes);

        memcpy((uint8_t *)to + done,
               connection->in.bodies[connection->consumed % RELIABLE_UDP_WINDOW] +
                   connection->read_bytes,
               count);
        done += count;
        connection->read_bytes += count;
        if (connection->read_bytes < first->size)
            break;
        connection->state = first->is_last ? RELIABLE_UDP_ENDED : RELIABLE_UDP_OPEN;
        first->state = SEGMENT_ABSENT;
        connection->read_bytes = 0;
        connection->consumed++;
    }
    return done;
}

static void note_round_trip(struct reliable_udp *connection, int64_t sample_us)
{
    if (!connection->round_trip_us) {
        connection->round_trip_us = sample_us + 1;
        connection->variation_us = sample_us / 2;
        return;
    }
    connection->variation_us +=
        (llabs(sample_us - connection->round_trip_us) - connection->variation_us) / 4;
    connection->round_trip_us += (sample_us + 1 - connection->round_trip_us) / 8;
}

/* Notes that the peer has received a segment. Returns false if that was known already. */
static bool note_arrival(struct reliable_udp *connection, uint64_t sequence, uint64_t echo,
                         int64_t now_us)
{
    struct segment *segment = head_of(&connection->out, sequence);

    if (sequence < connection->released || sequence >= connection->sent ||
        segment->state == SEGMENT_ARRIVED)
        return false;
    if (segment->number == echo)
        note_round_trip(connection, now_us - segment->sent_us);
    --*(segment->state == SEGMENT_LOST ? &connection->lost : &connection->flying);
    segment->state = SEGMENT_ARRIVED;
    connection->window += connection->window < connection->threshold ? 1 : 1 / connection->window;
    connection->window = MIN(connection->window, RELIABLE_UDP_WINDOW);
    return true;
}

static void find_losses(struct reliable_udp *connection, int64_t now_us)
{
    for (uint64_t sequence = connection->released;
         connection->flying && sequence < connection->sent; sequence++) {
        struct segment *segment = head_of(&connection->out, sequence);

        if (segment->state != SEGMENT_FLYING || segment->number >= connection->echo ||
            (connection->echo - segment->number < OVERTAKEN_BY &&
             now_us - segment->sent_us <= connection->round_trip_us * 5 / 4))
            continue;
        segment->state = SEGMENT_LOST;
        connection->flying--;
        connection->lost++;
        if (segment->number > connection->recovery_number) {
            connection->window = connection->threshold =
                MAX(connection->window * SHRINK, LEAST_WINDOW);
            connection->recovery_number = connection->last_number;
        }
    }
}

static void take_acknowledgement(struct reliable_udp *connection, const struct datagram *received,
                                 int64_t now_us)
{
    bool is_progress = received->consumed > connection->released;

    for (; connection->released < received->consumed; connection->released++)
        note_arrival(connection, connection->released, received->echo, now_us);
    for (size_t bit = 0; bit < 8 * received->map.len; bit++)
        if (received->map.data[bit / 8] >> bit % 8 & 1)
            is_progress |=
                note_arrival(connection, received->consumed + bit, received->echo, now_us);
    if (received->echo > connection->echo) {
        connection->echo = received->echo;
        find_losses(connection, now_us);
    }
    if (is_progress)
        connection->probes = 0;
    if (is_progress || connection->released == connection->sent)
        connection->quiet_since_us = now_us;
}

static void take_segment(struct reliable_udp *connection, const struct datagram *received,
                         int64_t now_us)
{
    struct segment *segment = head_of(&connection->in, received->sequence);
    bool is_new = received->sequence - connection->consumed < RELIABLE_UDP_WINDOW &&
                  segment->state == SEGMENT_ABSENT;
    bool is_urgent = !is_new || received->sequence != connection->arrived_end ||
                     ++connection->unacked >= ACK_EVERY;

    connection->ack_us = MIN(connection->ack_us, now_us + (is_urgent ? 0 : ACK_DELAY_US));
    if (!is_new)
        return;
    *segment = (struct segment){SEGMENT_ARRIVED, (uint16_t)received->payload.len,
                                received->flags & DATAGRAM_LAST};
    memcpy(connection->in.bodies[received->sequence % RELIABLE_UDP_WINDOW], received->payload.data,
           received->payload.len);
    connection->arrived_end = MAX(connection->arrived_end, received->sequence + 1);
}

bool reliable_udp_receive(struct reliable_udp *connection, blob sealed, int64_t now_us)
{
    uint8_t room[DATAGRAM_MOST_BYTES];
    struct datagram received;

    if (connection->state == RELIABLE_UDP_BROKEN ||
        !datagram_open(&received, sealed,
                       connection->is_client ? connection->secret.to_client
                                             : connection->secret.from_client,
                       &connection->guard, room))
        return false;
    connection->has_received = true;
    connection->silence_us = 0;
    if (received.flags & DATAGRAM_RESET || received.consumed > connection->sent ||
        received.echo > connection->last_number) {
        connection->state =
            connection->state == RELIABLE_UDP_OPEN ? RELIABLE_UDP_BROKEN : connection->state;
        return true;
    }
    take_acknowledgement(connection, &received, now_us);
    if (received.flags & DATAGRAM_SEGMENT)
        take_segment(connection, &received, now_us);
    if (received.flags & DATAGRAM_PROBE)
        connection->ack_us = now_us;
    return true;
}

static int64_t probe_gap_us(const struct reliable_udp *connection)
{
    int64_t gap_us = connection->round_trip_us
                         ? connection->round_trip_us + 4 * connection->variation_us
                         : FIRST_ROUND_TRIP_US;

    return connection->has_received && connection->released == connection->sent
               ? LONGEST_PROBE_US
               : MIN((gap_us + LEAST_PROBE_US) << MIN(connection->probes, MOST_DOUBLINGS),
                     LONGEST_PROBE_US);
}

static int64_t probe_due_us(const struct reliable_udp *connection)
{
    return connection->released < connection->sent || connection->awaits_reply
               ? connection->quiet_since_us + probe_gap_us(connection)
               : NEVER_US;
}

int64_t reliable_udp_deadline_us(const struct reliable_udp *connection)
{
    return connection->state == RELIABLE_UDP_BROKEN
               ? NEVER_US
               : MIN(connection->ack_us, probe_due_us(connection));
}

static size_t finish_datagram(struct reliable_udp *connection, struct datagram *outgoing,
                              uint8_t *out)
{
    uint8_t map[DATAGRAM_MOST_MAP_BYTES] = {0};
    size_t bits = connection->arrived_end - connection->consumed;

    for (size_t bit = 0; bit < bits; bit++)
        if (head_of(&connection->in, connection->consumed + bit)->state == SEGMENT_ARRIVED)
            map[bit / 8] |= (uint8_t)(1U << bit % 8);
    outgoing->number = ++connection->last_number;
    outgoing->consumed = connection->acked_consumed = connection->consumed;
    outgoing->echo = connection->guard.highest;
    connection->ack_us = NEVER_US;
    connection->unacked = 0;

    struct datagram whole = *outgoing;

    whole.map = blob_of(map, (bits + 7) / 8);
    return datagram_seal(
        &whole, connection->secret.id,
        connection->is_client ? connection->secret.from_client : connection->secret.to_client, out);
}

static size_t write_segment(struct reliable_udp *connection, uint64_t sequence, uint8_t flags,
                            uint8_t *out, int64_t now_us)
{
    struct segment *segment = head_of(&connection->out, sequence);
    struct datagram outgoing = {
        .flags = flags | DATAGRAM_SEGMENT | (segment->is_last ? DATAGRAM_LAST : 0),
        .sequence = sequence,
        .payload = blob_of(connection->out.bodies[sequence % RELIABLE_UDP_WINDOW], segment->size)};
    size_t size = finish_datagram(connection, &outgoing, out);

    if (!connection->flying)
        connection->quiet_since_us = now_us;
    connection->retransmissions += segment->state != SEGMENT_ABSENT;
    connection->lost -= segment->state == SEGMENT_LOST;
    connection->flying += segment->state != SEGMENT_FLYING;
    *segment =
        (struct segment){SEGMENT_FLYING, segment->size, segment->is_last, outgoing.number, now_us};
    return size;
}

/* Returns the first unreleased segment in this state, or `sent` if there is none. */
static uint64_t first_in_state(struct reliable_udp *connection, unsigned state)
{
    uint64_t sequence = connection->released;

    while (sequence < connection->sent && head_of(&connection->out, sequence)->state != state)
        sequence++;
    return sequence;
}

/*
 * Silence is measured by the probes sent, so a process that was suspended does not blame its peer.
 */
static size_t write_probe(struct reliable_udp *connection, uint8_t *out, int64_t now_us)
{
    connection->silence_us += probe_gap_us(connection);
    connection->probes++;
    connection->quiet_since_us = now_us;
    if (connection->silence_us > connection->patience_us) {
        connection->state = RELIABLE_UDP_BROKEN;
        return 0;
    }
    return connection->flying
               ? write_segment(connection, first_in_state(connection, SEGMENT_FLYING),
                               DATAGRAM_PROBE, out, now_us)
               : finish_datagram(connection, &(struct datagram){.flags = DATAGRAM_PROBE}, out);
}

size_t reliable_udp_next_datagram(struct reliable_udp *connection, uint8_t *out, int64_t now_us)
{
    if (connection->state == RELIABLE_UDP_BROKEN)
        return 0;
    if (connection->flying < connection->window && connection->lost)
        return write_segment(connection, first_in_state(connection, SEGMENT_LOST), 0, out, now_us);
    if (connection->flying < connection->window && connection->sent < connection->written)
        return write_segment(connection, connection->sent++, 0, out, now_us);
    if (now_us >= probe_due_us(connection))
        return write_probe(connection, out, now_us);

    uint64_t freed = connection->consumed - connection->acked_consumed;

    if (freed)
        connection->ack_us =
            MIN(connection->ack_us, now_us + (freed < RELIABLE_UDP_WINDOW / 8 ? ACK_DELAY_US : 0));
    return now_us >= connection->ack_us ? finish_datagram(connection, &(struct datagram){0}, out)
                                        : 0;
}

size_t reliable_udp_reset_datagram(struct reliable_udp *connection, uint8_t *out)
{
    return finish_datagram(connection, &(struct datagram){.flags = DATAGRAM_RESET}, out);
}

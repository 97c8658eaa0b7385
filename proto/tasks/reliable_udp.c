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
    /* An acknowledgement waits this long for a segment to ride on, or for this many to be owed. */
    TELL_DELAY_US = 500,
    TELL_EVERY = 2,
    LEAST_PROBE_US = 3 * TELL_DELAY_US,
    MOST_DOUBLINGS = 8
};

static struct segment *head_of(struct segments *segments, uint64_t sequence)
{
    return &segments->heads[sequence % FLOW_WINDOW];
}

struct flow *flow_new(const struct flow_secret *secret, bool is_client, int64_t patience_us)
{
    struct flow *flow = xcalloc(1, sizeof(*flow));

    flow->secret = *secret;
    flow->is_client = is_client;
    flow->patience_us = patience_us;
    flow->window = FIRST_WINDOW;
    flow->threshold = FLOW_WINDOW;
    flow->tell_us = NEVER_US;
    return flow;
}

static bool last_has_room(const struct flow *flow)
{
    return flow->written > flow->sent &&
           flow->out.heads[(flow->written - 1) % FLOW_WINDOW].size < DATAGRAM_MOST_PAYLOAD_BYTES;
}

bool flow_can_write(const struct flow *flow)
{
    return !flow->is_finished &&
           (flow->written - flow->released < FLOW_WINDOW || last_has_room(flow));
}

size_t flow_write(struct flow *flow, const void *from, size_t size)
{
    size_t done = 0;

    while (done < size && flow_can_write(flow)) {
        if (!last_has_room(flow))
            *head_of(&flow->out, flow->written++) = (struct segment){0};

        struct segment *last = head_of(&flow->out, flow->written - 1);
        size_t count = MIN(size - done, (size_t)DATAGRAM_MOST_PAYLOAD_BYTES - last->size);

        memcpy(flow->out.bodies[(flow->written - 1) % FLOW_WINDOW] + last->size,
               (const uint8_t *)from + done, count);
        last->size += (uint16_t)count;
        done += count;
    }
    return done;
}

bool flow_finish(struct flow *flow)
{
    if (!flow->is_finished && flow->written - flow->released < FLOW_WINDOW) {
        *head_of(&flow->out, flow->written++) = (struct segment){.is_last = true};
        flow->is_finished = true;
    }
    return flow->is_finished && flow->released == flow->written;
}

bool flow_can_read(const struct flow *flow)
{
    return flow->state == FLOW_OPEN &&
           flow->in.heads[flow->consumed % FLOW_WINDOW].state == SEGMENT_ARRIVED;
}

size_t flow_read(struct flow *flow, void *to, size_t most)
{
    size_t done = 0;

    while (done < most && flow_can_read(flow)) {
        struct segment *first = head_of(&flow->in, flow->consumed);
        size_t count = MIN(most - done, first->size - flow->read_bytes);

        memcpy((uint8_t *)to + done,
               flow->in.bodies[flow->consumed % FLOW_WINDOW] + flow->read_bytes, count);
        done += count;
        flow->read_bytes += count;
        if (flow->read_bytes < first->size)
            break;
        flow->state = first->is_last ? FLOW_ENDED : FLOW_OPEN;
        first->state = SEGMENT_ABSENT;
        flow->read_bytes = 0;
        flow->consumed++;
    }
    return done;
}

static void note_round_trip(struct flow *flow, int64_t sample_us)
{
    if (!flow->round_trip_us) {
        flow->round_trip_us = sample_us + 1;
        flow->variation_us = sample_us / 2;
        return;
    }
    flow->variation_us += (llabs(sample_us - flow->round_trip_us) - flow->variation_us) / 4;
    flow->round_trip_us += (sample_us + 1 - flow->round_trip_us) / 8;
}

/* Returns whether that is news. */
static bool note_arrival(struct flow *flow, uint64_t sequence, uint64_t echo, int64_t now_us)
{
    struct segment *segment = head_of(&flow->out, sequence);

    if (sequence < flow->released || sequence >= flow->sent || segment->state == SEGMENT_ARRIVED)
        return false;
    if (segment->number == echo)
        note_round_trip(flow, now_us - segment->sent_us);
    --*(segment->state == SEGMENT_LOST ? &flow->lost : &flow->flying);
    segment->state = SEGMENT_ARRIVED;
    flow->window += flow->window < flow->threshold ? 1 : 1 / flow->window;
    flow->window = MIN(flow->window, FLOW_WINDOW);
    return true;
}

static void find_losses(struct flow *flow, int64_t now_us)
{
    for (uint64_t sequence = flow->released; flow->flying && sequence < flow->sent; sequence++) {
        struct segment *segment = head_of(&flow->out, sequence);

        if (segment->state != SEGMENT_FLYING || segment->number >= flow->echo ||
            (flow->echo - segment->number < OVERTAKEN_BY &&
             now_us - segment->sent_us <= flow->round_trip_us * 5 / 4))
            continue;
        segment->state = SEGMENT_LOST;
        flow->flying--;
        flow->lost++;
        if (segment->number > flow->recovery_number) {
            flow->window = flow->threshold = MAX(flow->window * SHRINK, LEAST_WINDOW);
            flow->recovery_number = flow->last_number;
        }
    }
}

static void take_acknowledgement(struct flow *flow, const struct datagram *heard, int64_t now_us)
{
    bool is_progress = heard->consumed > flow->released;

    for (; flow->released < heard->consumed; flow->released++)
        note_arrival(flow, flow->released, heard->echo, now_us);
    for (size_t bit = 0; bit < 8 * heard->map.len; bit++)
        if (heard->map.data[bit / 8] >> bit % 8 & 1)
            is_progress |= note_arrival(flow, heard->consumed + bit, heard->echo, now_us);
    if (heard->echo > flow->echo) {
        flow->echo = heard->echo;
        find_losses(flow, now_us);
    }
    if (is_progress)
        flow->probes = 0;
    if (is_progress || flow->released == flow->sent)
        flow->quiet_since_us = now_us;
}

static void take_segment(struct flow *flow, const struct datagram *heard, int64_t now_us)
{
    struct segment *segment = head_of(&flow->in, heard->sequence);
    bool is_new =
        heard->sequence - flow->consumed < FLOW_WINDOW && segment->state == SEGMENT_ABSENT;
    bool is_urgent =
        !is_new || heard->sequence != flow->arrived_end || ++flow->untold >= TELL_EVERY;

    flow->tell_us = MIN(flow->tell_us, now_us + (is_urgent ? 0 : TELL_DELAY_US));
    if (!is_new)
        return;
    *segment = (struct segment){SEGMENT_ARRIVED, (uint16_t)heard->payload.len,
                                heard->flags & DATAGRAM_LAST};
    memcpy(flow->in.bodies[heard->sequence % FLOW_WINDOW], heard->payload.data, heard->payload.len);
    flow->arrived_end = MAX(flow->arrived_end, heard->sequence + 1);
}

bool flow_hear(struct flow *flow, blob sealed, int64_t now_us)
{
    uint8_t room[DATAGRAM_MOST_BYTES];
    struct datagram heard;

    if (flow->state == FLOW_BROKEN ||
        !datagram_open(&heard, sealed,
                       flow->is_client ? flow->secret.to_client : flow->secret.from_client,
                       &flow->guard, room))
        return false;
    flow->has_heard = true;
    flow->silence_us = 0;
    if (heard.flags & DATAGRAM_RESET || heard.consumed > flow->sent ||
        heard.echo > flow->last_number) {
        flow->state = flow->state == FLOW_OPEN ? FLOW_BROKEN : flow->state;
        return true;
    }
    take_acknowledgement(flow, &heard, now_us);
    if (heard.flags & DATAGRAM_SEGMENT)
        take_segment(flow, &heard, now_us);
    if (heard.flags & DATAGRAM_PROBE)
        flow->tell_us = now_us;
    return true;
}

static int64_t probe_gap_us(const struct flow *flow)
{
    int64_t gap_us =
        flow->round_trip_us ? flow->round_trip_us + 4 * flow->variation_us : FIRST_ROUND_TRIP_US;

    return flow->has_heard && flow->released == flow->sent
               ? LONGEST_PROBE_US
               : MIN((gap_us + LEAST_PROBE_US) << MIN(flow->probes, MOST_DOUBLINGS),
                     LONGEST_PROBE_US);
}

static int64_t probe_due_us(const struct flow *flow)
{
    return flow->released < flow->sent || flow->awaits_reply
               ? flow->quiet_since_us + probe_gap_us(flow)
               : NEVER_US;
}

int64_t flow_deadline_us(const struct flow *flow)
{
    return flow->state == FLOW_BROKEN ? NEVER_US : MIN(flow->tell_us, probe_due_us(flow));
}

static size_t seal(struct flow *flow, struct datagram *said, uint8_t *out)
{
    uint8_t map[DATAGRAM_MOST_MAP_BYTES] = {0};
    size_t bits = flow->arrived_end - flow->consumed;

    for (size_t bit = 0; bit < bits; bit++)
        if (head_of(&flow->in, flow->consumed + bit)->state == SEGMENT_ARRIVED)
            map[bit / 8] |= (uint8_t)(1U << bit % 8);
    said->number = ++flow->last_number;
    said->consumed = flow->told_consumed = flow->consumed;
    said->echo = flow->guard.highest;
    flow->tell_us = NEVER_US;
    flow->untold = 0;

    struct datagram whole = *said;

    whole.map = blob_of(map, (bits + 7) / 8);
    return datagram_seal(&whole, flow->secret.id,
                         flow->is_client ? flow->secret.from_client : flow->secret.to_client, out);
}

static size_t speak_segment(struct flow *flow, uint64_t sequence, uint8_t flags, uint8_t *out,
                            int64_t now_us)
{
    struct segment *segment = head_of(&flow->out, sequence);
    struct datagram said = {
        .flags = flags | DATAGRAM_SEGMENT | (segment->is_last ? DATAGRAM_LAST : 0),
        .sequence = sequence,
        .payload = blob_of(flow->out.bodies[sequence % FLOW_WINDOW], segment->size)};
    size_t size = seal(flow, &said, out);

    if (!flow->flying)
        flow->quiet_since_us = now_us;
    flow->retransmissions += segment->state != SEGMENT_ABSENT;
    flow->lost -= segment->state == SEGMENT_LOST;
    flow->flying += segment->state != SEGMENT_FLYING;
    *segment =
        (struct segment){SEGMENT_FLYING, segment->size, segment->is_last, said.number, now_us};
    return size;
}

/* `sent` if there is none. */
static uint64_t first_in_state(struct flow *flow, unsigned state)
{
    uint64_t sequence = flow->released;

    while (sequence < flow->sent && head_of(&flow->out, sequence)->state != state)
        sequence++;
    return sequence;
}

/* Silence is counted in probes, so that a process that was held up does not blame its peer. */
static size_t speak_probe(struct flow *flow, uint8_t *out, int64_t now_us)
{
    flow->silence_us += probe_gap_us(flow);
    flow->probes++;
    flow->quiet_since_us = now_us;
    if (flow->silence_us > flow->patience_us) {
        flow->state = FLOW_BROKEN;
        return 0;
    }
    return flow->flying ? speak_segment(flow, first_in_state(flow, SEGMENT_FLYING), DATAGRAM_PROBE,
                                        out, now_us)
                        : seal(flow, &(struct datagram){.flags = DATAGRAM_PROBE}, out);
}

size_t flow_speak(struct flow *flow, uint8_t *out, int64_t now_us)
{
    if (flow->state == FLOW_BROKEN)
        return 0;
    if (flow->flying < flow->window && flow->lost)
        return speak_segment(flow, first_in_state(flow, SEGMENT_LOST), 0, out, now_us);
    if (flow->flying < flow->window && flow->sent < flow->written)
        return speak_segment(flow, flow->sent++, 0, out, now_us);
    if (now_us >= probe_due_us(flow))
        return speak_probe(flow, out, now_us);

    uint64_t freed = flow->consumed - flow->told_consumed;

    if (freed)
        flow->tell_us = MIN(flow->tell_us, now_us + (freed < FLOW_WINDOW / 8 ? TELL_DELAY_US : 0));
    return now_us >= flow->tell_us ? seal(flow, &(struct datagram){0}, out) : 0;
}

size_t flow_speak_reset(struct flow *flow, uint8_t *out)
{
    return seal(flow, &(struct datagram){.flags = DATAGRAM_RESET}, out);
}

#include "proto/net/envelope.h"

#include <sodium.h>
#include <string.h>

/* No message is added to a frame that has passed this size, which keeps it far below the limit. */
enum {
    FRAME_FULL_BYTES = 1024 * 1024
};

struct header {
    uint8_t prefix[FRAME_PREFIX_BYTES];
    uint8_t signature[SIGNATURE_BYTES];
    uint8_t receiver_key[KEY_BYTES];
    uint8_t receiver_nonce[NONCE_BYTES], sender_nonce[NONCE_BYTES];
    uint8_t sequence[8];
};

static blob signed_part(blob frame)
{
    size_t start = offsetof(struct header, receiver_key);

    return blob_of(frame.data + start, frame.len - start);
}

blob frame_prefix(void)
{
    static const uint8_t prefix[] = {'G', 'P', PROTOCOL_VERSION >> 8, PROTOCOL_VERSION & 0xff};

    return blob_of(prefix, sizeof(prefix));
}

unsigned frame_version(blob frame)
{
    if (frame.len < FRAME_PREFIX_BYTES || memcmp(frame.data, "GP", 2) != 0)
        return 0;
    return (unsigned)get_big_endian(frame.data + 2, 2);
}

bool frame_is_bulk(blob frame)
{
    return frame.len >= BULK_PREFIX_BYTES && frame.len <= BULK_MOST_BYTES &&
           memcmp(frame.data, BULK_PREFIX, BULK_PREFIX_BYTES) == 0;
}

blob bulk_payload(blob frame)
{
    return blob_of(frame.data + BULK_PREFIX_BYTES, frame.len - BULK_PREFIX_BYTES);
}

void channel_init(struct channel *channel, const struct keys *keys, const uint8_t *peer_key)
{
    *channel = (struct channel){.keys = keys};
    memcpy(channel->peer_key, peer_key, KEY_BYTES);
    randombytes_buf(channel->nonce, NONCE_BYTES);
}

void channel_free(struct channel *channel)
{
    VEC_EACH (frame, channel->unsent)
        buffer_free(frame);
    VEC_FREE(channel->unsent);
}

void channel_queue(struct channel *channel, const Message *message)
{
    Batch one = BATCH__INIT;

    if (!channel->unsent.len || channel->last_frame_messages == FRAME_MOST_MESSAGES ||
        channel->unsent.items[channel->unsent.len - 1].len > FRAME_FULL_BYTES) {
        struct buffer frame = {0};

        buffer_extend(&frame, sizeof(struct header));
        VEC_PUSH(channel->unsent, frame);
        channel->last_frame_messages = 0;
    }
    channel->last_frame_messages++;
    /* Concatenated packed batches parse as one batch. */
    one.n_messages = 1;
    one.messages = (Message **)&message;
    codec_append(&channel->unsent.items[channel->unsent.len - 1], &one);
}

bool channel_sign_frame(struct channel *channel, struct buffer *frame)
{
    if (!channel->unsent.len)
        return false;
    *frame = channel->unsent.items[0];
    memmove(channel->unsent.items, channel->unsent.items + 1,
            --channel->unsent.len * sizeof(*frame));

    struct header *header = (struct header *)frame->data;

    memcpy(header->prefix, frame_prefix().data, FRAME_PREFIX_BYTES);
    memcpy(header->receiver_key, channel->peer_key, KEY_BYTES);
    memcpy(header->receiver_nonce, channel->peer_nonce, NONCE_BYTES);
    memcpy(header->sender_nonce, channel->nonce, NONCE_BYTES);
    put_big_endian(header->sequence, channel->sent++, sizeof(header->sequence));
    signature_make(header->signature, channel->keys, PURPOSE_ENVELOPE,
                   signed_part(blob_of(frame->data, frame->len)));
    return true;
}

static bool is_first_envelope(const struct channel *channel)
{
    return channel->sent == 0 && channel->received == 0;
}

static bool verify_header(const struct channel *channel, blob frame, struct error *error)
{
    static const uint8_t no_nonce[NONCE_BYTES];
    const struct header *header = (const struct header *)frame.data;
    const uint8_t *own_nonce = is_first_envelope(channel) ? no_nonce : channel->nonce;

    if (frame_version(frame) != PROTOCOL_VERSION)
        return FAIL(error, "the peer speaks protocol %u and this program %d; upgrade the older",
                    frame_version(frame), PROTOCOL_VERSION);
    if (frame.len < sizeof(*header))
        return FAIL(error, "the envelope is cut short");
    if (!signature_verify(header->signature, channel->peer_key, PURPOSE_ENVELOPE,
                          signed_part(frame)))
        return FAIL(error, "the envelope has a bad signature: it was altered or forged");
    if (memcmp(header->receiver_key, channel->keys->public, KEY_BYTES) != 0)
        return FAIL(error, "the envelope is for another receiver");
    if (memcmp(header->receiver_nonce, own_nonce, NONCE_BYTES) != 0 ||
        (channel->received && memcmp(header->sender_nonce, channel->peer_nonce, NONCE_BYTES) != 0))
        return FAIL(error, "the envelope was replayed from another connection");
    if (get_big_endian(header->sequence, sizeof(header->sequence)) != channel->received)
        return FAIL(error, "the envelope was replayed, or is out of order");
    return true;
}

Batch *channel_verify_frame(struct channel *channel, struct arena *arena, blob frame,
                            struct error *error)
{
    if (!verify_header(channel, frame, error))
        return NULL;

    const struct header *header = (const struct header *)frame.data;
    Batch *batch = codec_unpack(arena, &batch__descriptor,
                                blob_of(frame.data + sizeof(*header), frame.len - sizeof(*header)));

    if (!batch) {
        error_set(error, "the envelope's content is malformed");
        return NULL;
    }
    if (batch->n_messages > FRAME_MOST_MESSAGES) {
        error_set(error, "the envelope holds more than the limit of %d messages",
                  FRAME_MOST_MESSAGES);
        return NULL;
    }
    /* The first envelope of a connection can be replayed, so it must not ask for anything. */
    if (is_first_envelope(channel) &&
        (batch->n_messages != 1 || batch->messages[0]->body_case != MESSAGE__BODY_HELLO)) {
        error_set(error, "a connection must open with a hello");
        return NULL;
    }
    memcpy(channel->peer_nonce, header->sender_nonce, NONCE_BYTES);
    channel->received++;
    return batch;
}

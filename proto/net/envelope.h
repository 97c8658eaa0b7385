/*
 * Signed envelopes over one connection. A frame is
 *
 *     "GP" version(2) | signature(64) | receiver's key(32) | receiver's nonce(16)
 *                     | sender's nonce(16) | sequence(8) | a packed Batch
 *
 * and the signature covers all that follows it. Each end picks a nonce for the connection and
 * numbers its envelopes from 0, so an envelope is valid only for one receiver, on one connection,
 * at one position. The dialling end does not yet know the other's nonce when it sends its first
 * envelope, so that one has zeros there and may hold only a hello.
 */
#pragma once

#include "proto/auth/keys.h"
#include "proto/wire.pb-c.h"

enum {
    PROTOCOL_VERSION = 3,
    FRAME_PREFIX_BYTES = 4,
    FRAME_MOST_MESSAGES = 4096,
    FRAME_MOST_BYTES = 64 * 1024 * 1024
};

/* One end's state for the envelopes of a connection. It does no I/O. */
struct channel {
    const struct keys *keys;
    uint8_t peer_key[KEY_BYTES];
    uint8_t nonce[NONCE_BYTES], peer_nonce[NONCE_BYTES];
    uint64_t sent, received;
    VEC(struct buffer) unsent;
    size_t last_frame_messages;
};

void channel_init(struct channel *channel, const struct keys *keys, const uint8_t *peer_key);
void channel_free(struct channel *channel);
/* Messages queued together share one signature. */
void channel_queue(struct channel *channel, const Message *message);
/*
 * Signs the oldest unsent frame and gives it to the caller to free. Returns false if there is none.
 */
bool channel_sign_frame(struct channel *channel, struct buffer *frame);
/* Verifies and unpacks a frame. Returns NULL if it is refused, and leaves the channel unchanged. */
Batch *channel_verify_frame(struct channel *channel, struct arena *arena, blob frame,
                            struct error *error);

/* Returns the bytes that start every frame. Sent alone, they tell a peer this protocol version. */
blob frame_prefix(void);
/* Returns the protocol version that a frame claims, or 0 if the frame is not gpool's. */
unsigned frame_version(blob frame);

/*
 * A bulk frame is this prefix and a payload. It needs no signature, because a file's chunk is
 * checked against its signed hash and a tunnel has keys of its own.
 */
#define BULK_PREFIX "GB"
enum {
    BULK_PREFIX_BYTES = 2,
    BULK_MOST_BYTES = 2 * 1024 * 1024
};

bool frame_is_bulk(blob frame);
blob bulk_payload(blob frame);

/* Makes a Message whose body is `field`, as in MESSAGE_OF(SUBMIT, submit, &submission). */
#define MESSAGE_OF(CASE, field, pointer)                                                           \
    (&(Message){.base = PROTOBUF_C_MESSAGE_INIT(&message__descriptor),                             \
                .body_case = MESSAGE__BODY_##CASE,                                                 \
                .field = (pointer)})
#define EMPTY_MESSAGE(CASE, field) MESSAGE_OF(CASE, field, &(Empty)EMPTY__INIT)

/*
 * Signed envelopes over one connection. A frame is
 *
 *     "GP" version(2) | signature(64) | receiver's key(32) | receiver's nonce(16)
 *                     | sender's nonce(16) | sequence(8) | a packed Batch
 *
 * and the signature covers all that follows it. Each end picks a nonce for the connection and
 * counts from 0, so an envelope is good for one receiver, once, in one place. Only the dialler's
 * first envelope, which holds just a hello, has zeros for the receiver's nonce.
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
/* Signs the oldest unsent frame and hands it over. False if there is none. */
bool channel_sign_frame(struct channel *channel, struct buffer *frame);
/* NULL if the frame is refused, which leaves the channel as it was. */
Batch *channel_verify_frame(struct channel *channel, struct arena *arena, blob frame,
                            struct error *error);

/* What every version's frames start with; alone, it tells a peer which version this is. */
blob frame_prefix(void);
/* The version that a frame claims, or 0 if it is not gpool's. */
unsigned frame_version(blob frame);

/*
 * A bulk frame is this prefix and a payload, with no signature: a file's chunk is checked by its
 * signed hash, and a tunnel has keys of its own.
 */
#define BULK_PREFIX "GB"
enum {
    BULK_PREFIX_BYTES = 2,
    BULK_MOST_BYTES = 2 * 1024 * 1024
};

bool frame_is_bulk(blob frame);
blob bulk_payload(blob frame);

/* A Message whose body is `field`, as in MESSAGE_OF(SUBMIT, submit, &submission). */
#define MESSAGE_OF(CASE, field, pointer)                                                           \
    (&(Message){.base = PROTOBUF_C_MESSAGE_INIT(&message__descriptor),                             \
                .body_case = MESSAGE__BODY_##CASE,                                                 \
                .field = (pointer)})
#define EMPTY_MESSAGE(CASE, field) MESSAGE_OF(CASE, field, &(Empty)EMPTY__INIT)

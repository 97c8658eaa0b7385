/* Keys, hashes and signatures. Every hash and signature is bound to a named purpose. */
#pragma once

#include "base/error.h"
#include "proto/identity.pb-c.h"
#include "proto/model/codec.h"

enum {
    KEY_BYTES = 32,
    HASH_BYTES = 32,
    SIGNATURE_BYTES = 64,
    NONCE_BYTES = 16
};

#define PURPOSE_CLAIM "gpool claim"
#define PURPOSE_CONTEXT "gpool job context"
#define PURPOSE_DELEGATION "gpool deputation"
#define PURPOSE_ENVELOPE "gpool envelope"
#define PURPOSE_RECEIPT "gpool receipt"
#define PURPOSE_REQUEST "gpool job request"
#define PURPOSE_REQUEUE "gpool requeue"

/* A signing key and a separate transport key, both derived from the seed. */
struct keys {
    uint8_t seed[KEY_BYTES];
    uint8_t public[KEY_BYTES], secret[2 * KEY_BYTES];
    uint8_t transport_public[KEY_BYTES], transport_secret[KEY_BYTES];
};

struct hash {
    uint8_t bytes[HASH_BYTES];
};

struct fingerprint {
    char text[33];
};

/* Call before anything else here. */
void crypto_start(void);
void keys_from_seed(struct keys *keys, const uint8_t *seed);
void keys_generate(struct keys *keys);
bool keys_load(struct keys *keys, const char *path, struct error *error);
bool keys_save(const struct keys *keys, const char *path, struct error *error);
bool keys_load_or_create(struct keys *keys, const char *path, struct error *error);
blob key_blob(const uint8_t *key);
struct fingerprint key_fingerprint(const uint8_t *key);
/* Twice as long, since trust rests on comparing it. */
struct fingerprint site_fingerprint(const uint8_t *key);

/* BLAKE2b-256 of the purpose, a NUL and the bytes. */
struct hash hash_of(const char *purpose, blob bytes);
/* A hash that only the key's holders can make. */
struct hash keyed_hash(const uint8_t *key, const char *purpose, const void *data, size_t size);
void signature_make(uint8_t *signature, const struct keys *keys, const char *purpose, blob bytes);
bool signature_verify(const uint8_t *signature, const uint8_t *key, const char *purpose,
                      blob bytes);
Signed *signed_make(struct arena *arena, const struct keys *keys, const char *purpose,
                    const void *message);
bool signed_verify(const Signed *sealed, const uint8_t *key, const char *purpose);

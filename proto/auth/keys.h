/*
 * Keys, hashes and signatures.
 *
 * This is the main header of proto/auth, which establishes who said what: keys, certificates,
 * tokens, a member's files, site policies, and signed job requests. This folder may use base,
 * base/parse, base/os and proto/model.
 *
 * Every hash and signature covers a "purpose" string, so one that was made for one use is invalid
 * for any other. Signatures and hashes are stored, so a purpose must never change.
 */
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
/* Stored signatures cover this string, so it keeps an older word for a delegation. */
#define PURPOSE_DELEGATION "gpool deputation"
#define PURPOSE_ENVELOPE "gpool envelope"
#define PURPOSE_RECEIPT "gpool receipt"
#define PURPOSE_REQUEST "gpool job request"
#define PURPOSE_REQUEUE "gpool requeue"

/* An Ed25519 key pair for signing and an X25519 pair for CURVE, both derived from the seed. */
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

/* Initializes libsodium. Call it before any other function here. */
void crypto_start(void);
void keys_from_seed(struct keys *keys, const uint8_t *seed);
void keys_generate(struct keys *keys);
bool keys_load(struct keys *keys, const char *path, struct error *error);
bool keys_save(const struct keys *keys, const char *path, struct error *error);
bool keys_load_or_create(struct keys *keys, const char *path, struct error *error);
blob key_blob(const uint8_t *key);
/* Returns the key's first 8 bytes in hex, for people to read. */
struct fingerprint key_fingerprint(const uint8_t *key);
/* Returns the first 16 bytes. Operators compare these to decide whether to trust a site. */
struct fingerprint site_fingerprint(const uint8_t *key);

/* Returns the BLAKE2b-256 hash of the purpose, a NUL and the bytes. */
struct hash hash_of(const char *purpose, blob bytes);
/* Returns a message authentication code: a hash that only the key's holders can compute. */
struct hash keyed_hash(const uint8_t *key, const char *purpose, const void *data, size_t size);
void signature_make(uint8_t *signature, const struct keys *keys, const char *purpose, blob bytes);
bool signature_verify(const uint8_t *signature, const uint8_t *key, const char *purpose,
                      blob bytes);
/* Packs a protobuf message, and signs the packed bytes. */
Signed *signed_make(struct arena *arena, const struct keys *keys, const char *purpose,
                    const void *message);
bool signed_verify(const Signed *signed_message, const uint8_t *key, const char *purpose);

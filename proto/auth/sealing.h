/*
 * The encryption with which jobs are kept from the broker.
 *
 * Each site has a sealing key, whose secret half its operators and workers hold. That key and a
 * user's transport key give a pair key, which the user and the site can each compute without
 * talking to the other. A submission has random keys of its own, and carries them encrypted with
 * the pair key of each site that may read it; see sealed_job.h.
 *
 * All encrypted data is XChaCha20-Poly1305, laid out as
 *
 *     random nonce(24) | ciphertext | tag(16)
 */
#pragma once

#include "proto/auth/keys.h"
#include "proto/sealing.pb-c.h"

enum {
    SEAL_OVERHEAD_BYTES = 40
};

/* `context` says what the data is for. It is not stored, and unseal must be given the same. */
blob seal(struct arena *arena, const uint8_t *key, blob context, blob plain);
/* Returns false if the data was altered, or was sealed with another key or context. */
bool unseal(struct arena *arena, const uint8_t *key, blob context, blob sealed, blob *plain);

/* Encrypts for the holder of an X25519 key. The result is empty if that key is invalid. */
blob seal_box(struct arena *arena, blob public_key, blob plain);
bool unseal_box(struct arena *arena, const uint8_t *public_key, const uint8_t *secret_key,
                blob sealed, blob *plain);

/* These two give the same pair key, or NULL if the other party's public key is invalid. */
PairKey *pair_key_of_user(struct arena *arena, const struct keys *user, blob sealing_key);
PairKey *pair_key_of_site(struct arena *arena, const SiteSecret *site, const Claim *user);

/* All that a member or a job can unseal with. Either part may be NULL. */
struct unsealer {
    const struct keys *keys;
    const Keyring *keyring;
};

/* Returns the pair key of this user and sealing key, or NULL if the unsealer cannot get at it. */
const PairKey *unsealer_pair_key(struct arena *arena, struct unsealer unsealer, const Claim *user,
                                 blob sealing_key);
/* Returns the secret half of this sealing key, or NULL. `keyring` may be NULL. */
const SiteSecret *keyring_site_secret(const Keyring *keyring, blob sealing_key);

#include "proto/auth/sealing.h"

#include <sodium.h>
#include <string.h>

#include "proto/auth/certificate.h"

#define PURPOSE_PAIR_KEY "gpool pair key"
enum {
    SEAL_NONCE_BYTES = crypto_aead_xchacha20poly1305_ietf_NPUBBYTES
};

_Static_assert(SEAL_OVERHEAD_BYTES == SEAL_NONCE_BYTES + crypto_aead_xchacha20poly1305_ietf_ABYTES,
               "sealed data has a nonce and a tag");

blob seal(struct arena *arena, const uint8_t *key, blob context, blob plain)
{
    uint8_t *out = arena_alloc(arena, plain.len + SEAL_OVERHEAD_BYTES);

    randombytes_buf(out, SEAL_NONCE_BYTES);
    crypto_aead_xchacha20poly1305_ietf_encrypt(out + SEAL_NONCE_BYTES, NULL, plain.data, plain.len,
                                               context.data, context.len, NULL, out, key);
    return blob_of(out, plain.len + SEAL_OVERHEAD_BYTES);
}

bool unseal(struct arena *arena, const uint8_t *key, blob context, blob sealed, blob *plain)
{
    if (sealed.len < SEAL_OVERHEAD_BYTES)
        return false;

    size_t len = sealed.len - SEAL_OVERHEAD_BYTES;

    *plain = blob_of(arena_alloc(arena, len + 1), len);
    return crypto_aead_xchacha20poly1305_ietf_decrypt(
               plain->data, NULL, NULL, sealed.data + SEAL_NONCE_BYTES,
               sealed.len - SEAL_NONCE_BYTES, context.data, context.len, sealed.data, key) == 0;
}

blob seal_box(struct arena *arena, blob public_key, blob plain)
{
    size_t len = plain.len + crypto_box_SEALBYTES;
    uint8_t *out = arena_alloc(arena, len);

    return public_key.len == KEY_BYTES &&
                   crypto_box_seal(out, plain.data, plain.len, public_key.data) == 0
               ? blob_of(out, len)
               : (blob){0};
}

bool unseal_box(struct arena *arena, const uint8_t *public_key, const uint8_t *secret_key,
                blob sealed, blob *plain)
{
    if (sealed.len < crypto_box_SEALBYTES)
        return false;

    size_t len = sealed.len - crypto_box_SEALBYTES;

    *plain = blob_of(arena_alloc(arena, len + 1), len);
    return crypto_box_seal_open(plain->data, sealed.data, sealed.len, public_key, secret_key) == 0;
}

/*
 * The shared point is hashed, so the pair key says nothing about the keys that CURVE derives from
 * the same transport key. The hash covers the user's signing key too, because a certificate can
 * name someone else's transport key, and its holder's jobs must not get that person's pair key.
 */
static PairKey *pair_key_make(struct arena *arena, const uint8_t *own_secret, blob other_key,
                              const Claim *user, blob sealing_key)
{
    ARENA_NEW(arena, PairKey, pair, PAIR_KEY__INIT);
    uint8_t shared[KEY_BYTES], parties[3][KEY_BYTES];

    if (user->key.len != KEY_BYTES || user->transport_key.len != KEY_BYTES ||
        sealing_key.len != KEY_BYTES || crypto_scalarmult(shared, own_secret, other_key.data) != 0)
        return NULL;
    memcpy(parties[0], user->key.data, KEY_BYTES);
    memcpy(parties[1], user->transport_key.data, KEY_BYTES);
    memcpy(parties[2], sealing_key.data, KEY_BYTES);

    struct hash key = keyed_hash(shared, PURPOSE_PAIR_KEY, parties, sizeof(parties));

    pair->user_key = blob_copy(arena, user->key);
    pair->user_transport_key = blob_copy(arena, user->transport_key);
    pair->sealing_key = blob_copy(arena, sealing_key);
    pair->key = blob_copy(arena, key_blob(key.bytes));
    return pair;
}

PairKey *pair_key_of_user(struct arena *arena, const struct keys *user, blob sealing_key)
{
    Claim claim = claim_make(ROLE__ROLE_USER, "", user);

    return pair_key_make(arena, user->transport_secret, sealing_key, &claim, sealing_key);
}

PairKey *pair_key_of_site(struct arena *arena, const SiteSecret *site, const Claim *user)
{
    return site->secret.len == KEY_BYTES
               ? pair_key_make(arena, site->secret.data, user->transport_key, user,
                               site->sealing_key)
               : NULL;
}

const SiteSecret *keyring_site_secret(const Keyring *keyring, blob sealing_key)
{
    for (size_t i = 0; keyring && i < keyring->n_site_secrets; i++) {
        const SiteSecret *each = keyring->site_secrets[i];

        if (sealing_key.len == KEY_BYTES && each->secret.len == KEY_BYTES &&
            blob_equal(each->sealing_key, sealing_key))
            return each;
    }
    return NULL;
}

const PairKey *unsealer_pair_key(struct arena *arena, struct unsealer unsealer, const Claim *user,
                                 blob sealing_key)
{
    const Keyring *keyring = unsealer.keyring;

    if (unsealer.keys && blob_equal(key_blob(unsealer.keys->public), user->key))
        return pair_key_of_user(arena, unsealer.keys, sealing_key);
    for (size_t i = 0; keyring && i < keyring->n_pair_keys; i++) {
        const PairKey *each = keyring->pair_keys[i];

        if (each->key.len == KEY_BYTES && blob_equal(each->sealing_key, sealing_key) &&
            blob_equal(each->user_key, user->key) &&
            blob_equal(each->user_transport_key, user->transport_key))
            return each;
    }

    const SiteSecret *site = keyring_site_secret(keyring, sealing_key);

    return site ? pair_key_of_site(arena, site, user) : NULL;
}

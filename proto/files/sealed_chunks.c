#include "proto/files/sealed_chunks.h"

#include <sodium.h>
#include <zstd.h>

#include "proto/auth/sealing.h"

enum {
    CHUNK_NONCE_BYTES = crypto_aead_xchacha20poly1305_ietf_NPUBBYTES,
    CHECKSUM_BYTES = crypto_onetimeauth_BYTES,
    /* The exact size of a compressed chunk would help to confirm a guess at its content. */
    PADDED_TO_BYTES = 256
};

_Static_assert(ZSTD_COMPRESSBOUND(CHUNK_MOST_BYTES) + PADDED_TO_BYTES + SEAL_OVERHEAD_BYTES +
                       CHECKSUM_BYTES <=
                   CHUNK_MOST_PACKED_BYTES,
               "a sealed chunk fits where a packed one does");
_Static_assert(INDEX_CHUNK_HASHES * sizeof(struct chunk_keys) <= CHUNK_MOST_BYTES,
               "a sealed index chunk is a chunk");

struct hash chunk_secret_of_user(const struct keys *user)
{
    struct hash secret;

    crypto_kdf_derive_from_key(secret.bytes, HASH_BYTES, 1, "gpoolfil", user->seed);
    return secret;
}

struct hash chunk_secret_of_job(const uint8_t *job_key, uint32_t position)
{
    uint8_t bytes[sizeof(position)];

    put_big_endian(bytes, position, sizeof(bytes));
    return keyed_hash(job_key, "gpool output secret", bytes, sizeof(bytes));
}

struct chunk_keys chunk_keys_of(blob raw, const uint8_t *secret)
{
    struct hash hash = chunk_hash(raw);

    return (struct chunk_keys){hash, keyed_hash(secret, "gpool chunk key", hash.bytes, HASH_BYTES)};
}

struct hash chunk_sealed_name(const struct chunk_keys *keys)
{
    return hash_of("gpool chunk name", key_blob(keys->key.bytes));
}

blob chunk_seal(blob raw, const struct chunk_keys *keys, uint8_t *out)
{
    uint8_t packed[CHUNK_MOST_PACKED_BYTES];
    size_t len = 0;

    sodium_pad(&len, packed, chunk_pack(raw, packed).len, PADDED_TO_BYTES, sizeof(packed));
    /* The nonce is random, since another version of zstd may pack the same chunk differently. */
    randombytes_buf(out, CHUNK_NONCE_BYTES);
    crypto_aead_xchacha20poly1305_ietf_encrypt(out + CHUNK_NONCE_BYTES, NULL, packed, len, NULL, 0,
                                               NULL, out, keys->key.bytes);
    len += SEAL_OVERHEAD_BYTES;
    /* Poly1305 with a public key is only a checksum, and several times as fast as a hash. */
    crypto_onetimeauth(out + len, out, len, chunk_sealed_name(keys).bytes);
    return blob_of(out, len + CHECKSUM_BYTES);
}

blob chunk_unseal(blob sealed, const struct chunk_keys *keys, uint8_t *out)
{
    unsigned long long padded_len = 0;
    size_t len = 0;

    if (sealed.len < SEAL_OVERHEAD_BYTES + CHECKSUM_BYTES || sealed.len > CHUNK_MOST_PACKED_BYTES ||
        crypto_aead_xchacha20poly1305_ietf_decrypt(out, &padded_len, NULL,
                                                   sealed.data + CHUNK_NONCE_BYTES,
                                                   sealed.len - CHUNK_NONCE_BYTES - CHECKSUM_BYTES,
                                                   NULL, 0, sealed.data, keys->key.bytes) != 0 ||
        sodium_unpad(&len, out, (size_t)padded_len, PADDED_TO_BYTES) != 0)
        return (blob){0};
    return blob_of(out, len);
}

bool chunk_is_intact(blob stored, const struct hash *name)
{
    uint8_t raw[CHUNK_MOST_BYTES];

    return (stored.len > CHECKSUM_BYTES &&
            crypto_onetimeauth_verify(stored.data + stored.len - CHECKSUM_BYTES, stored.data,
                                      stored.len - CHECKSUM_BYTES, name->bytes) == 0) ||
           chunk_unpack(stored, name, raw).len;
}

/*
 * Encrypts chunks, so that the broker can keep them and skip those that it has, but can neither
 * read them nor test a guess at their content.
 *
 * A chunk's key is a keyed hash of its hash, under a secret that only the sender has. Its name at
 * the broker is a hash of that key. The same bytes therefore always get the same name from one
 * sender, whichever sites may read them. A sealed chunk is
 *
 *     random nonce(24) | the padded zstd frame, encrypted | tag(16) | checksum(16)
 *
 * The checksum needs only the name, and lets the broker find a damaged chunk.
 *
 * An archive has two indexes. The clear one lists the names, which the broker needs to hold and to
 * evict chunks. The sealed one lists each chunk's hash and key, and its own are in the manifest. A
 * reader thus gets the keys of one archive only. It checks each chunk's hash as well as its tag,
 * since other readers know the key too.
 */
#pragma once

#include "proto/files/chunks.h"

/* One entry of a sealed index. */
struct chunk_keys {
    struct hash hash, key;
};

/* Returns the secret for the files that a user sends. It lasts as long as the user's key. */
struct hash chunk_secret_of_user(const struct keys *user);
/* Returns the secret for the outputs of the job at this position in its submission. */
struct hash chunk_secret_of_job(const uint8_t *job_key, uint32_t position);

struct chunk_keys chunk_keys_of(blob raw, const uint8_t *secret);
struct hash chunk_sealed_name(const struct chunk_keys *keys);
/* Compresses and encrypts a chunk into CHUNK_MOST_PACKED_BYTES at `out`. */
blob chunk_seal(blob raw, const struct chunk_keys *keys, uint8_t *out);
/*
 * Decrypts a chunk into CHUNK_MOST_PACKED_BYTES at `out`, for chunk_unpack to decompress and
 * verify. The result is empty on failure.
 */
blob chunk_unseal(blob sealed, const struct chunk_keys *keys, uint8_t *out);
/* Returns whether these are the undamaged bytes of the chunk with this name, sealed or not. */
bool chunk_is_intact(blob stored, const struct hash *name);

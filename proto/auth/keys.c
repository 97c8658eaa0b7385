#include "proto/auth/keys.h"

#include <sodium.h>
#include <string.h>

#include "base/log.h"
#include "base/os/files.h"

#define KEY_FILE_PREFIX "gpool-secret-key-1 "
/* Every member's transport key is derived from these eight bytes, so they must not change. */
#define TRANSPORT_KEY_CONTEXT "gpoollnk"
enum {
    KEY_FILE_MOST_BYTES = 1024,
    KEY_HEX_BYTES = 2 * KEY_BYTES
};

void crypto_start(void)
{
    if (sodium_init() < 0)
        die("cannot start libsodium");
}

void keys_from_seed(struct keys *keys, const uint8_t *seed)
{
    memmove(keys->seed, seed, KEY_BYTES);
    crypto_sign_seed_keypair(keys->public, keys->secret, seed);
    crypto_kdf_derive_from_key(keys->transport_secret, KEY_BYTES, 1, TRANSPORT_KEY_CONTEXT, seed);
    crypto_scalarmult_base(keys->transport_public, keys->transport_secret);
}

void keys_generate(struct keys *keys)
{
    randombytes_buf(keys->seed, KEY_BYTES);
    keys_from_seed(keys, keys->seed);
}

bool keys_load(struct keys *keys, const char *path, struct error *error)
{
    const size_t prefix = strlen(KEY_FILE_PREFIX);
    struct buffer file = {0};
    size_t len = 0;

    if (!file_read_text(path, KEY_FILE_MOST_BYTES, &file, error))
        return false;

    bool valid = strncmp(buffer_text(&file), KEY_FILE_PREFIX, prefix) == 0 &&
                 sodium_hex2bin(keys->seed, KEY_BYTES, file.data + prefix, file.len - prefix,
                                " \t\n", &len, NULL) == 0 &&
                 len == KEY_BYTES;

    buffer_free(&file);
    if (!valid)
        return FAIL(error, "%s is not a gpool key; restore it from a backup", path);
    keys_from_seed(keys, keys->seed);
    return true;
}

bool keys_save(const struct keys *keys, const char *path, struct error *error)
{
    char line[sizeof(KEY_FILE_PREFIX) + KEY_HEX_BYTES] = KEY_FILE_PREFIX;

    sodium_bin2hex(line + strlen(line), KEY_HEX_BYTES + 1, keys->seed, KEY_BYTES);
    line[sizeof(line) - 1] = '\n';
    return file_write(path, line, sizeof(line), error);
}

bool keys_load_or_create(struct keys *keys, const char *path, struct error *error)
{
    if (path_exists(path))
        return keys_load(keys, path, error);
    keys_generate(keys);
    return keys_save(keys, path, error);
}

blob key_blob(const uint8_t *key)
{
    return blob_of(key, KEY_BYTES);
}

struct fingerprint key_fingerprint(const uint8_t *key)
{
    struct fingerprint out = site_fingerprint(key);

    out.text[sizeof(out.text) / 2] = '\0';
    return out;
}

struct fingerprint site_fingerprint(const uint8_t *key)
{
    struct fingerprint out;

    sodium_bin2hex(out.text, sizeof(out.text), key, sizeof(out.text) / 2);
    return out;
}

struct hash hash_of(const char *purpose, blob bytes)
{
    crypto_generichash_state state;
    struct hash hash;

    crypto_generichash_init(&state, NULL, 0, HASH_BYTES);
    crypto_generichash_update(&state, (const uint8_t *)purpose, strlen(purpose) + 1);
    crypto_generichash_update(&state, bytes.data, bytes.len);
    crypto_generichash_final(&state, hash.bytes, HASH_BYTES);
    return hash;
}

struct hash keyed_hash(const uint8_t *key, const char *purpose, const void *data, size_t size)
{
    struct hash plain = hash_of(purpose, blob_of(data, size)), keyed;

    crypto_generichash(keyed.bytes, HASH_BYTES, plain.bytes, HASH_BYTES, key, KEY_BYTES);
    return keyed;
}

void signature_make(uint8_t *signature, const struct keys *keys, const char *purpose, blob bytes)
{
    struct hash hash = hash_of(purpose, bytes);

    crypto_sign_detached(signature, NULL, hash.bytes, HASH_BYTES, keys->secret);
}

bool signature_verify(const uint8_t *signature, const uint8_t *key, const char *purpose, blob bytes)
{
    struct hash hash = hash_of(purpose, bytes);

    return crypto_sign_verify_detached(signature, hash.bytes, HASH_BYTES, key) == 0;
}

Signed *signed_make(struct arena *arena, const struct keys *keys, const char *purpose,
                    const void *message)
{
    ARENA_NEW(arena, Signed, signed_message, SIGNED__INIT);
    uint8_t *signature = arena_alloc(arena, SIGNATURE_BYTES);

    signed_message->body = codec_pack(arena, message);
    signed_message->signature = blob_of(signature, SIGNATURE_BYTES);
    signature_make(signature, keys, purpose, signed_message->body);
    return signed_message;
}

bool signed_verify(const Signed *signed_message, const uint8_t *key, const char *purpose)
{
    return signed_message && signed_message->signature.len == SIGNATURE_BYTES &&
           signature_verify(signed_message->signature.data, key, purpose, signed_message->body);
}

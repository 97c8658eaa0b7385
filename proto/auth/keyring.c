#include "proto/auth/keyring.h"

#include <sodium.h>
#include <string.h>
#include <unistd.h>

#include "base/os/files.h"

#define PURPOSE_EARLIER "gpool earlier sealing keys"
#define PURPOSE_PROOF "gpool key proof"
#define PURPOSE_RECOVERED "gpool recovered sealing keys"
enum {
    FILE_MOST_BYTES = 16 * 1024 * 1024
};

static const Keyring empty = KEYRING__INIT;

static struct path keyring_path(const char *folder)
{
    return path_format("%s/keyring", folder);
}

static bool secret_is_sound(const SiteSecret *secret)
{
    uint8_t public[KEY_BYTES];

    return secret->secret.len == KEY_BYTES &&
           crypto_scalarmult_base(public, secret->secret.data) == 0 &&
           blob_equal(key_blob(public), secret->sealing_key);
}

static Keyring *keyring_unpack(struct arena *arena, blob packed)
{
    Keyring *keyring = codec_unpack(arena, &keyring__descriptor, packed);

    for (size_t i = 0; keyring && i < keyring->n_site_secrets; i++)
        if (keyring->site_secrets[i]->sealing_key.len != KEY_BYTES ||
            keyring->site_secrets[i]->secret.len != KEY_BYTES)
            return NULL;
    for (size_t i = 0; keyring && i < keyring->n_pair_keys; i++)
        if (keyring->pair_keys[i]->user_transport_key.len != KEY_BYTES ||
            keyring->pair_keys[i]->sealing_key.len != KEY_BYTES ||
            keyring->pair_keys[i]->key.len != KEY_BYTES)
            return NULL;
    return keyring;
}

bool keyring_load(struct arena *arena, const char *folder, const Keyring **keyring,
                  struct error *error)
{
    struct path path = keyring_path(folder);
    struct buffer bytes = {0};

    *keyring = NULL;
    if (!path_exists(path.text))
        return true;
    if (!file_read(path.text, FILE_MOST_BYTES, &bytes, error))
        return false;
    *keyring = keyring_unpack(arena, blob_of(bytes.data, bytes.len));
    buffer_free(&bytes);
    return *keyring ||
           FAIL(error, "%s is damaged; remove it, and it is made again from the broker's grant",
                path.text);
}

bool keyring_save(const char *folder, const Keyring *keyring, struct error *error)
{
    struct arena arena = {0};
    const Keyring *kept;
    int lock = kept_keys_lock(folder);
    bool saved = keyring_load(&arena, folder, &kept, error);

    if (saved) {
        blob packed = codec_pack(&arena, keyring_merge(&arena, kept, keyring));

        saved = blob_equal(packed, codec_pack(&arena, kept ? kept : &empty)) ||
                file_write(keyring_path(folder).text, packed.data, packed.len, error);
    }
    close_once(&lock);
    arena_free(&arena);
    return saved;
}

void keyring_remove(const char *folder)
{
    unlink(keyring_path(folder).text);
}

static void add_secret(Keyring *keyring, SiteSecret *secret)
{
    size_t at = keyring->n_site_secrets;

    if (keyring_site_secret(keyring, secret->sealing_key))
        return;
    for (; at && keyring->site_secrets[at - 1]->version > secret->version; at--)
        keyring->site_secrets[at] = keyring->site_secrets[at - 1];
    keyring->site_secrets[at] = secret;
    keyring->n_site_secrets++;
}

static void add_pair_key(Keyring *keyring, PairKey *pair)
{
    size_t at = 0;

    while (at < keyring->n_pair_keys &&
           !(blob_equal(keyring->pair_keys[at]->user_transport_key, pair->user_transport_key) &&
             blob_equal(keyring->pair_keys[at]->sealing_key, pair->sealing_key)))
        at++;
    keyring->pair_keys[at] = pair;
    keyring->n_pair_keys = MAX(keyring->n_pair_keys, at + 1);
}

Keyring *keyring_merge(struct arena *arena, const Keyring *keyring, const Keyring *added)
{
    const Keyring *both[] = {keyring ? keyring : &empty, added ? added : &empty};
    ARENA_NEW(arena, Keyring, merged, KEYRING__INIT);

    merged->site_secrets =
        ARENA_ARRAY(arena, SiteSecret *, both[0]->n_site_secrets + both[1]->n_site_secrets);
    merged->pair_keys = ARENA_ARRAY(arena, PairKey *, both[0]->n_pair_keys + both[1]->n_pair_keys);
    for (size_t side = 0; side < ARRAY_LEN(both); side++) {
        for (size_t i = 0; i < both[side]->n_site_secrets; i++)
            add_secret(merged, both[side]->site_secrets[i]);
        for (size_t i = 0; i < both[side]->n_pair_keys; i++)
            add_pair_key(merged, both[side]->pair_keys[i]);
    }
    return merged;
}

bool keyring_has_version(const Keyring *keyring, blob sealing_key)
{
    for (size_t i = 0; keyring && i < keyring->n_pair_keys; i++)
        if (blob_equal(keyring->pair_keys[i]->sealing_key, sealing_key))
            return true;
    return keyring_site_secret(keyring, sealing_key) != NULL;
}

static struct hash earlier_versions_key(const SiteSecret *secret)
{
    return keyed_hash(secret->secret.data, PURPOSE_EARLIER, "", 0);
}

SiteSecret *site_secret_generate(struct arena *arena, SealingKey *key, const Keyring *earlier)
{
    ARENA_NEW(arena, SiteSecret, secret, SITE_SECRET__INIT);
    Keyring secrets = earlier ? *earlier : empty;
    uint8_t *public_half = arena_alloc(arena, KEY_BYTES),
            *secret_half = arena_alloc(arena, KEY_BYTES);

    secret->version = key->version;
    crypto_box_keypair(public_half, secret_half);
    secret->sealing_key = key->key = key_blob(public_half);
    secret->secret = key_blob(secret_half);
    secrets.n_pair_keys = 0;
    key->earlier =
        seal(arena, earlier_versions_key(secret).bytes, key->key, codec_pack(arena, &secrets));
    return secret;
}

Keyring *keyring_of_version(struct arena *arena, const SealingKey *key, const Keyring *held)
{
    const SiteSecret *found = keyring_site_secret(held, key->key);
    blob packed;

    if (!found || !secret_is_sound(found) ||
        !unseal(arena, earlier_versions_key(found).bytes, key->key, key->earlier, &packed))
        return NULL;

    SiteSecret *secret = codec_clone(arena, found);
    Keyring newest = KEYRING__INIT;

    /* Anyone can make a sealed box, so the version is taken from the signed statement. */
    secret->version = key->version;
    newest.site_secrets = &secret;
    newest.n_site_secrets = 1;
    return keyring_merge(arena, keyring_unpack(arena, packed), &newest);
}

/* A later version is left out, or a worker could have jobs sealed to a key of its own choice. */
static Keyring *versions_before(struct arena *arena, const Keyring *keyring, uint64_t version)
{
    Keyring *older = keyring_merge(arena, keyring, NULL);

    older->n_pair_keys = 0;
    while (older->n_site_secrets &&
           older->site_secrets[older->n_site_secrets - 1]->version >= version)
        older->n_site_secrets--;
    return older;
}

blob recovered_seal(struct arena *arena, const SiteSecret *secret, const Keyring *held)
{
    return seal(arena, earlier_versions_key(secret).bytes, blob_of_text(PURPOSE_RECOVERED),
                codec_pack(arena, versions_before(arena, held, secret->version)));
}

Keyring *recovered_unseal(struct arena *arena, const SiteSecret *secret, blob sealed)
{
    blob packed;

    if (!secret || !unseal(arena, earlier_versions_key(secret).bytes,
                           blob_of_text(PURPOSE_RECOVERED), sealed, &packed))
        return NULL;

    Keyring *older = versions_before(arena, keyring_unpack(arena, packed), secret->version);

    for (size_t i = 0; i < older->n_site_secrets; i++)
        if (!secret_is_sound(older->site_secrets[i]))
            return NULL;
    return older;
}

bool version_lacks_secrets(struct arena *arena, const SealingKey *key, blob recovered,
                           const Keyring *held)
{
    const Keyring *carried = keyring_of_version(arena, key, held);
    const Keyring *added = recovered_unseal(arena, keyring_site_secret(held, key->key), recovered);

    return carried && keyring_merge(arena, carried, added)->n_site_secrets < held->n_site_secrets;
}

KeyGrant *grant_make(struct arena *arena, blob holder, blob sealing_key, const Keyring *content)
{
    ARENA_NEW(arena, KeyGrant, grant, KEY_GRANT__INIT);

    if (!content || !(content->n_site_secrets || content->n_pair_keys))
        return NULL;
    grant->holder = holder;
    grant->sealing_key = sealing_key;
    grant->box = seal_box(arena, holder, codec_pack(arena, content));
    return grant->box.len ? grant : NULL;
}

KeyGrant *grant_secret(struct arena *arena, blob holder, const SiteSecret *secret)
{
    Keyring content = KEYRING__INIT;

    content.site_secrets = (SiteSecret **)&secret;
    content.n_site_secrets = 1;
    return secret ? grant_make(arena, holder, secret->sealing_key, &content) : NULL;
}

const Keyring *grant_open(struct arena *arena, const KeyGrant *grant, const struct keys *keys)
{
    blob packed;

    return grant && unseal_box(arena, keys->transport_public, keys->transport_secret, grant->box,
                               &packed)
               ? keyring_unpack(arena, packed)
               : NULL;
}

/* The first claim is left out, since a site that moves to another grid may get another name. */
static blob proof_code(struct arena *arena, const PairKey *pair, const Certificate *certificate)
{
    Certificate rest = CERTIFICATE__INIT;

    rest.claims = certificate->claims + 1;
    rest.n_claims = certificate->n_claims - 1;

    blob packed = codec_pack(arena, &rest);

    return blob_copy(
        arena, key_blob(keyed_hash(pair->key.data, PURPOSE_PROOF, packed.data, packed.len).bytes));
}

KeyProof *key_proof_make(struct arena *arena, const struct keys *keys,
                         const Certificate *certificate, blob sealing_key)
{
    const PairKey *pair = pair_key_of_user(arena, keys, sealing_key);
    ARENA_NEW(arena, KeyProof, proof, KEY_PROOF__INIT);

    if (!pair)
        return NULL;
    proof->sealing_key = sealing_key;
    proof->code = proof_code(arena, pair, certificate);
    return proof;
}

/* Returns the earlier key's claim, or NULL unless it was this user's. */
static const Claim *proven_key(struct arena *arena, const Keyring *site,
                               const struct identity *user, const EarlierKey *earlier)
{
    const SiteSecret *secret =
        earlier->proof ? keyring_site_secret(site, earlier->proof->sealing_key) : NULL;
    struct identity was;

    if (!secret || !certificate_verify(arena, earlier->certificate, &was, &(struct error){""}) ||
        !identity_is_person(&was) || !blob_equal(was.site->key, user->site->key) ||
        strcmp(was.holder->name, user->holder->name) != 0 || (user->is_local && !was.is_local))
        return NULL;

    const PairKey *pair = pair_key_of_site(arena, secret, was.holder);

    return pair && earlier->proof->code.len == HASH_BYTES &&
                   sodium_memcmp(proof_code(arena, pair, earlier->certificate).data,
                                 earlier->proof->code.data, HASH_BYTES) == 0
               ? was.holder
               : NULL;
}

Keyring *keyring_of_earlier_keys(struct arena *arena, const Keyring *site,
                                 const struct identity *user, EarlierKey *const *earlier,
                                 size_t count)
{
    ARENA_NEW(arena, Keyring, pairs, KEYRING__INIT);

    if (!site)
        return pairs;

    const Claim **proven = ARENA_ARRAY(arena, const Claim *, count);

    for (size_t i = 0; i < count; i++)
        proven[i] = proven_key(arena, site, user, earlier[i]);
    pairs->pair_keys = ARENA_ARRAY(arena, PairKey *, GRANT_MOST_PAIR_KEYS);
    /* If not all of them fit, those of the oldest versions are left out. */
    for (size_t j = site->n_site_secrets; j-- > 0;)
        for (size_t i = 0; i < count && pairs->n_pair_keys < GRANT_MOST_PAIR_KEYS; i++) {
            PairKey *pair =
                proven[i] ? pair_key_of_site(arena, site->site_secrets[j], proven[i]) : NULL;

            if (pair)
                pairs->pair_keys[pairs->n_pair_keys++] = pair;
        }
    return pairs;
}

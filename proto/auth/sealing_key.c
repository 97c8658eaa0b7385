#include "proto/auth/sealing_key.h"

#include <fcntl.h>
#include <sodium.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "base/os/files.h"

#define KEPT_FOLDER "sealing-keys"

static int compare_keys(const void *a, const void *b)
{
    return memcmp(a, b, KEY_BYTES);
}

bool key_set_has(blob set, blob key)
{
    return set.len && key.len == KEY_BYTES &&
           bsearch(key.data, set.data, set.len / KEY_BYTES, KEY_BYTES, compare_keys);
}

blob key_set_union(struct arena *arena, blob a, blob b)
{
    uint8_t *keys = arena_alloc(arena, a.len + b.len + 1);
    size_t len = 0;

    if (a.len)
        memcpy(keys, a.data, a.len);
    if (b.len)
        memcpy(keys + a.len, b.data, b.len);
    qsort(keys, (a.len + b.len) / KEY_BYTES, KEY_BYTES, compare_keys);
    for (size_t at = 0; at + KEY_BYTES <= a.len + b.len; at += KEY_BYTES) {
        if (len && compare_keys(keys + len - KEY_BYTES, keys + at) == 0)
            continue;
        memmove(keys + len, keys + at, KEY_BYTES);
        len += KEY_BYTES;
    }
    return blob_of(keys, len);
}

static bool is_key_set(blob set)
{
    if (set.len % KEY_BYTES)
        return false;
    for (size_t at = KEY_BYTES; at < set.len; at += KEY_BYTES)
        if (compare_keys(set.data + at - KEY_BYTES, set.data + at) >= 0)
            return false;
    return true;
}

SealingKey *sealing_key_verify(struct arena *arena, const SignedSealingKey *signed_key,
                               blob site_key, struct error *error)
{
    struct identity signer;

    if (!signed_key || !certificate_verify(arena, signed_key->signer, &signer, error) ||
        !blob_equal(signer.site->key, site_key) || signer.holder->invitation ||
        signer.holder->role != ROLE__ROLE_OPERATOR ||
        !signed_verify(signed_key->sealing_key, signer.holder->key.data, PURPOSE_SEALING_KEY)) {
        error_set(error, "the sealing key is not signed by an operator of the site");
        return NULL;
    }

    SealingKey *key =
        signed_sealing_key__get_packed_size(signed_key) <= SEALING_KEY_MOST_BYTES
            ? codec_unpack(arena, &sealing_key__descriptor, signed_key->sealing_key->body)
            : NULL;

    if (key && !key->base.n_unknown_fields && blob_equal(key->site_key, site_key) && key->version &&
        key->version <= INT64_MAX && key->key.len == KEY_BYTES && is_key_set(key->excluded) &&
        is_key_set(key->admitted))
        return key;
    error_set(error, "the sealing key is malformed, or from a newer gpool");
    return NULL;
}

SealingKey *sealing_key_read(struct arena *arena, const SignedSealingKey *signed_key)
{
    SealingKey *key =
        signed_key && signed_key->sealing_key
            ? codec_unpack(arena, &sealing_key__descriptor, signed_key->sealing_key->body)
            : NULL;

    return key ? key : arena_copy(arena, &(SealingKey)SEALING_KEY__INIT, sizeof(SealingKey));
}

bool sealing_key_is_same(const SignedSealingKey *a, const SignedSealingKey *b)
{
    return a && b && a->sealing_key && b->sealing_key &&
           blob_equal(a->sealing_key->body, b->sealing_key->body);
}

bool sealing_key_admits(struct arena *arena, const SealingKey *key, const Certificate *certificate)
{
    for (size_t i = certificate->n_claims; key->excluded.len && i-- > 0;) {
        const Claim *claim = codec_unpack(arena, &claim__descriptor, certificate->claims[i]->body);

        if (!claim || claim->key.len != KEY_BYTES || key_set_has(key->excluded, claim->key))
            return false;
        /*
         * An admitted key counts only once it has signed something. As the holder's, it could be
         * paired with someone else's transport key, so there the whole claim must be admitted.
         */
        if (key_set_has(key->admitted, i + 1 < certificate->n_claims
                                           ? claim->key
                                           : key_blob(claim_id(claim).bytes)))
            return true;
    }
    return true;
}

struct hash claim_id(const Claim *claim)
{
    return keyed_hash(claim->key.data, "gpool claim id", claim->transport_key.data,
                      claim->transport_key.len);
}

bool sealing_key_covers(const SealingKey *key, const SealingKey *other)
{
    for (size_t at = 0; at + KEY_BYTES <= other->excluded.len; at += KEY_BYTES)
        if (!key_set_has(key->excluded, key_blob(other->excluded.data + at)))
            return false;
    return true;
}

static struct path kept_path(const char *folder, blob site_key)
{
    char hex[2 * KEY_BYTES + 1];

    sodium_bin2hex(hex, sizeof(hex), site_key.data, KEY_BYTES);
    return path_format("%s/" KEPT_FOLDER "/%s", folder, hex);
}

bool kept_sealing_key_load(struct arena *arena, const char *folder, blob site_key,
                           const SignedSealingKey **kept, struct error *error)
{
    struct path path = kept_path(folder, site_key);
    struct buffer bytes = {0};

    *kept = NULL;
    if (!path_exists(path.text))
        return true;
    if (!file_read(path.text, SEALING_KEY_MOST_BYTES, &bytes, error))
        return false;

    const SignedSealingKey *file =
        codec_unpack(arena, &signed_sealing_key__descriptor, blob_of(bytes.data, bytes.len));
    const SealingKey *key = sealing_key_read(arena, file);

    buffer_free(&bytes);
    if (!file || !file->signer || !blob_equal(key->site_key, site_key) || key->key.len != KEY_BYTES)
        return FAIL(error, "%s is damaged; remove it, and the broker's copy takes its place",
                    path.text);
    *kept = file;
    return true;
}

bool kept_sealing_key_save(const char *folder, const SignedSealingKey *signed_key,
                           struct error *error)
{
    struct arena arena = {0};
    const SealingKey *key = sealing_key_read(&arena, signed_key);
    const SignedSealingKey *kept;
    blob packed = codec_pack(&arena, signed_key);
    int lock = kept_keys_lock(folder);
    bool saved =
        kept_sealing_key_load(&arena, folder, key->site_key, &kept, error) &&
        (sealing_key_read(&arena, kept)->version >= key->version ||
         file_write(kept_path(folder, key->site_key).text, packed.data, packed.len, error));

    close_once(&lock);
    arena_free(&arena);
    return saved;
}

int kept_keys_lock(const char *folder)
{
    mkdir(path_format("%s/" KEPT_FOLDER, folder).text, 0700);

    /* NFS can lock only a file that is open for writing. */
    int fd = open(path_format("%s/" KEPT_FOLDER "/lock", folder).text, O_RDWR | O_CREAT | O_CLOEXEC,
                  0600);

    if (fd >= 0 && flock(fd, LOCK_EX) != 0)
        close_once(&fd);
    return fd;
}

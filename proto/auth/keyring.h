/*
 * A member's keyring, which it keeps in the file `keyring`, and the grants that fill it.
 *
 * An operator's or worker's grant holds only the newest secret. That secret is checked against the
 * signed SealingKey, and opens the earlier versions that the SealingKey carries. A user's grant
 * holds the pair keys of the keys that they had before.
 */
#pragma once

#include "proto/auth/sealing.h"
#include "proto/auth/sealing_key.h"

enum {
    GRANT_MOST_BYTES = 1024 * 1024,
    GRANT_MOST_PAIR_KEYS = 7000 /* so many fit in those bytes */
};

/* `*keyring` is NULL if the folder has none. */
bool keyring_load(struct arena *arena, const char *folder, const Keyring **keyring,
                  struct error *error);
/* Adds the keyring to the folder's file. */
bool keyring_save(const char *folder, const Keyring *keyring, struct error *error);
void keyring_remove(const char *folder);
/* Either may be NULL. The result borrows from both, and of two pair keys it takes `added`'s. */
Keyring *keyring_merge(struct arena *arena, const Keyring *keyring, const Keyring *added);
/* Returns whether the keyring has this version's secret half, or a pair key made with it. */
bool keyring_has_version(const Keyring *keyring, blob sealing_key);

/*
 * Makes a key pair for the statement, whose version must be set, and puts the site secrets of
 * `earlier` into it. Returns the new secret.
 */
SiteSecret *site_secret_generate(struct arena *arena, SealingKey *key, const Keyring *earlier);
/* Returns this version and the earlier ones, or NULL unless `held` has this version's secret. */
Keyring *keyring_of_version(struct arena *arena, const SealingKey *key, const Keyring *held);
/*
 * A version lacks the earlier ones if its maker did, as after the loss of the site's key. With
 * these two, a worker that has them passes them on to the other holders of `secret`.
 */
blob recovered_seal(struct arena *arena, const SiteSecret *secret, const Keyring *held);
/* Returns only versions that are older than `secret`, or NULL. */
Keyring *recovered_unseal(struct arena *arena, const SiteSecret *secret, blob sealed);
/* Returns whether `held` has this version's secret, and one that it and `recovered` both lack. */
bool version_lacks_secrets(struct arena *arena, const SealingKey *key, blob recovered,
                           const Keyring *held);

/* `holder` is a transport key. These return NULL if it is invalid, or there is nothing to grant. */
KeyGrant *grant_make(struct arena *arena, blob holder, blob sealing_key, const Keyring *content);
KeyGrant *grant_secret(struct arena *arena, blob holder, const SiteSecret *secret);
/* Returns NULL unless the grant, which may be NULL, is for these keys. */
const Keyring *grant_open(struct arena *arena, const KeyGrant *grant, const struct keys *keys);

KeyProof *key_proof_make(struct arena *arena, const struct keys *keys,
                         const Certificate *certificate, blob sealing_key);
/*
 * Returns the pair keys of each earlier key that has the user's site and name, and a valid proof.
 * If the user has joined by local login, only other local logins count.
 */
Keyring *keyring_of_earlier_keys(struct arena *arena, const Keyring *site,
                                 const struct identity *user, EarlierKey *const *earlier,
                                 size_t count);

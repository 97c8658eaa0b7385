/*
 * A SealingKey is an operator's signed statement of one version of their site's sealing key. It
 * also says who may no longer hold the key, so a broker cannot pass a version on while it keeps
 * back the revocation that caused it.
 *
 * A "key set" here is a blob of signing keys, sorted and without repeats.
 */
#pragma once

#include "proto/auth/certificate.h"
#include "proto/sealing.pb-c.h"

#define PURPOSE_SEALING_KEY "gpool sealing key"
enum {
    SEALING_KEY_MOST_BYTES = 4 * 1024 * 1024
};

bool key_set_has(blob set, blob key);
/* The arguments need not be sorted, so this also turns a list of keys into a set. */
blob key_set_union(struct arena *arena, blob a, blob b);

/* Returns the statement, or NULL unless an operator of this site signed it. */
SealingKey *sealing_key_verify(struct arena *arena, const SignedSealingKey *signed_key,
                               blob site_key, struct error *error);
/* Unpacks a statement that was verified before. NULL gives an empty one, of version 0. */
SealingKey *sealing_key_read(struct arena *arena, const SignedSealingKey *signed_key);
bool sealing_key_is_same(const SignedSealingKey *a, const SignedSealingKey *b);
/* Returns whether the holder of this verified certificate may hold and sign later versions. */
bool sealing_key_admits(struct arena *arena, const SealingKey *key, const Certificate *certificate);
/* Returns what stands for a member's two keys together in the set of admitted keys. */
struct hash claim_id(const Claim *claim);
/* Returns whether `key` excludes all that `other` does. */
bool sealing_key_covers(const SealingKey *key, const SealingKey *other);

/*
 * A member keeps the newest statement that it has seen of each site in the folder `sealing-keys`.
 * `*kept` is NULL if there is none.
 */
bool kept_sealing_key_load(struct arena *arena, const char *folder, blob site_key,
                           const SignedSealingKey **kept, struct error *error);
/* Saves a verified statement, unless another process has saved a later one. */
bool kept_sealing_key_save(const char *folder, const SignedSealingKey *signed_key,
                           struct error *error);
/*
 * Waits until no other process is changing the keys that are kept in the member's folder. Returns a
 * descriptor to close afterwards, or -1 if there is no lock to be had, as in a read-only folder.
 */
int kept_keys_lock(const char *folder);

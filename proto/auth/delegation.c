#include "proto/auth/delegation.h"

#include <sodium.h>

/* Running jobs hold keys that were derived with this string, so it keeps its older word. */
#define PURPOSE_DELEGATED_SEED "gpool deputy"

/* A credential must fit one packet, so it covers only the newest versions of the sealing key. */
enum {
    CREDENTIAL_MOST_PAIR_KEYS = 16
};

Keyring *delegation_pair_keys(struct arena *arena, const Keyring *site, const Claim *user)
{
    ARENA_NEW(arena, Keyring, keyring, KEYRING__INIT);
    size_t count = site ? site->n_site_secrets : 0;

    keyring->pair_keys = ARENA_ARRAY(arena, PairKey *, CREDENTIAL_MOST_PAIR_KEYS);
    for (size_t i = count - MIN(count, CREDENTIAL_MOST_PAIR_KEYS); i < count; i++) {
        PairKey *pair = pair_key_of_site(arena, site->site_secrets[i], user);

        if (pair)
            keyring->pair_keys[keyring->n_pair_keys++] = pair;
    }
    return keyring;
}

JobCredential *delegation_issue(struct arena *arena, const struct member *worker,
                                const Certificate *user, const Claim *user_claim)
{
    blob user_key = user_claim->key;
    ARENA_NEW(arena, JobCredential, credential, JOB_CREDENTIAL__INIT);
    ARENA_NEW(arena, DelegatedKey, delegated_key, DELEGATED_KEY__INIT);
    Delegation delegation = DELEGATION__INIT;
    struct hash seed =
        keyed_hash(worker->keys.seed, PURPOSE_DELEGATED_SEED, user_key.data, user_key.len);
    struct keys keys;

    keys_from_seed(&keys, seed.bytes);
    delegation.broker_key = worker->membership->grid->broker_key;
    delegation.user_key = user_key;
    delegation.key = key_blob(keys.public);
    delegated_key->worker = worker->membership->certificate;
    delegated_key->delegation = signed_make(arena, &worker->keys, PURPOSE_DELEGATION, &delegation);
    credential->user = (Certificate *)user;
    credential->delegated_key = delegated_key;
    credential->delegated_seed = blob_copy(arena, key_blob(seed.bytes));
    credential->grid = worker->membership->grid;
    credential->keyring = delegation_pair_keys(arena, worker->keyring, user_claim);
    return credential;
}

const uint8_t *delegation_signing_key(struct arena *arena, const DelegatedKey *delegated_key,
                                      struct signing signing, struct identity *worker,
                                      struct error *error)
{
    if (!delegated_key)
        return signing.user_key.data;
    if (!certificate_verify(arena, delegated_key->worker, worker, error))
        return NULL;

    const Claim *holder = worker->holder;
    const Delegation *delegation =
        holder->role == ROLE__ROLE_WORKER && !holder->invitation && delegated_key->delegation &&
                signed_verify(delegated_key->delegation, holder->key.data, PURPOSE_DELEGATION)
            ? codec_unpack(arena, &delegation__descriptor, delegated_key->delegation->body)
            : NULL;

    if (!delegation || delegation->base.n_unknown_fields || delegation->key.len != KEY_BYTES ||
        !blob_equal(delegation->broker_key, signing.broker_key) ||
        !blob_equal(delegation->user_key, signing.user_key))
        error_set(error, "the job's credential is not one for this user in this grid");
    else if (!blob_equal(worker->site->key, signing.site_key))
        error_set(error, "a job's credential works only at the site that runs it");
    else
        return delegation->key.data;
    return NULL;
}

bool delegation_may_submit(const JobSpec *spec, bool has_manifest, struct error *error)
{
    return (!spec->replica_mode && !has_manifest) ||
           FAIL(error, "a job's credential cannot %s",
                has_manifest ? "send files" : "start a service");
}

Requeue *requeue_sign(struct arena *arena, const struct keys *keys, blob broker_key,
                      uint64_t job_id)
{
    ARENA_NEW(arena, Requeue, requeue, REQUEUE__INIT);
    RequeueRequest request = REQUEUE_REQUEST__INIT;
    uint8_t nonce[NONCE_BYTES];

    randombytes_buf(nonce, sizeof(nonce));
    request.broker_key = broker_key;
    request.job_id = job_id;
    request.nonce = blob_of(nonce, sizeof(nonce));
    requeue->request = signed_make(arena, keys, PURPOSE_REQUEUE, &request);
    return requeue;
}

uint64_t requeue_job_id(struct arena *arena, const Requeue *requeue, const uint8_t *signer,
                        blob broker_key)
{
    const RequeueRequest *request =
        requeue->request && signed_verify(requeue->request, signer, PURPOSE_REQUEUE)
            ? codec_unpack(arena, &requeue_request__descriptor, requeue->request->body)
            : NULL;

    return request && !request->base.n_unknown_fields && request->nonce.len == NONCE_BYTES &&
                   blob_equal(request->broker_key, broker_key)
               ? request->job_id
               : 0;
}

#include "proto/net/key_sync.h"

#include <poll.h>
#include <string.h>

#include "base/clock.h"
#include "proto/auth/keyring.h"
#include "proto/auth/site_policy.h"

#define GRANT_PATIENCE_US (3 * SECOND_US)
#define RATE_LIMIT_PATIENCE_US (10 * SECOND_US)
enum {
    GRANT_POLL_MS = 20,
    LONGEST_PAUSE_MS = 1000
};

static blob key_set_of(struct arena *arena, RevokedKey *const *revoked, size_t count)
{
    blob list = blob_of(arena_alloc(arena, count * KEY_BYTES + 1), 0);

    for (size_t i = 0; i < count; i++) {
        if (revoked[i]->key.len != KEY_BYTES)
            continue;
        memcpy(list.data + list.len, revoked[i]->key.data, KEY_BYTES);
        list.len += KEY_BYTES;
    }
    return key_set_union(arena, list, (blob){0});
}

blob site_revoked_keys(const struct member *member, struct arena *arena, const char *folder,
                       blob site_key, const SignedSitePolicy *offered)
{
    struct kept_site_policy kept = {0};
    struct identity signer;
    struct error ignored;
    blob revoked = {0};
    bool changed;

    if (folder && blob_equal(site_key, member->identity.site->key) &&
        kept_site_policy_load(&kept, member, folder, &ignored)) {
        kept_site_policy_offer(&kept, member, folder, offered, &changed, &ignored);
        revoked = key_set_of(arena, kept.file->revoked, kept.file->n_revoked);
    } else if (offered) {
        const SitePolicy *policy = site_policy_verify(
            arena, offered, site_key, member->membership->grid->broker_key, &signer, &ignored);

        if (policy)
            revoked = key_set_of(arena, policy->revoked, policy->n_revoked);
    }
    kept_site_policy_free(&kept);
    return revoked;
}

static bool signer_is_unrevoked(struct arena *arena, const SignedSealingKey *signed_key,
                                blob revoked, struct error *error)
{
    struct identity signer;

    return certificate_read(arena, signed_key->signer, &signer, error) &&
           (!key_set_has(revoked, signer.holder->key) ||
            FAIL(error, "the sealing key is signed by a revoked operator"));
}

const SealingKey *sealing_key_check(struct arena *arena, const SignedSealingKey *offered,
                                    blob site_key, const SealingKey *kept, blob revoked,
                                    struct error *error)
{
    const SealingKey *key = sealing_key_verify(arena, offered, site_key, error);

    if (!key || !signer_is_unrevoked(arena, offered, revoked, error))
        return NULL;
    if (sealing_key_admits(arena, kept, offered->signer))
        return key;
    error_set(error, "the sealing key is signed by someone who joined through a revoked key");
    return NULL;
}

const SignedSealingKey *sealing_key_choose(struct arena *arena, const Claim *site,
                                           const SignedSealingKey *kept,
                                           const SignedSealingKey *offered, blob revoked,
                                           struct error *error)
{
    const SealingKey *before = sealing_key_read(arena, kept);

    if (sealing_key_read(arena, offered)->version > before->version) {
        const SealingKey *key =
            sealing_key_check(arena, offered, site->key, before, revoked, error);

        if (key && sealing_key_covers(key, before))
            return offered;
        if (key)
            error_set(error, "the sealing key may have been given to a member that was revoked");
    } else if (!kept) {
        error_set(
            error,
            "site %s has no sealing key yet; one of its operators must run 'gpool admin seal'",
            site->name);
        return NULL;
    } else if (signer_is_unrevoked(arena, kept, revoked, error)) {
        return kept;
    }
    error_set(error, "site %s: %s; one of its operators must run 'gpool admin seal'", site->name,
              error->text);
    return NULL;
}

static void add_to_keyring(struct member *member, struct arena *arena, const Keyring *added)
{
    const Keyring *merged = keyring_merge(arena, member->keyring, added);

    if (added && !blob_equal(codec_pack(arena, merged),
                             codec_pack(arena, keyring_merge(arena, member->keyring, NULL))))
        member->keyring = codec_clone(&member->arena, merged);
}

static void take_grant(struct member *member, struct arena *arena, const SiteKeys *sent,
                       const struct keys *holder, blob revoked)
{
    const SignedSealingKey *offered = sent->own->sealing_key;
    Keyring *granted = keyring_merge(arena, grant_open(arena, sent->grant, holder), NULL);

    if (member->identity.holder->role == ROLE__ROLE_USER) {
        granted->n_site_secrets = 0;
        add_to_keyring(member, arena, granted);
        return;
    }

    const SealingKey *key = sealing_key_read(arena, member->sealing_key);

    /* A version that is no longer fit to seal to still opens the jobs that were sealed to it. */
    if (!sealing_key_is_same(offered, member->sealing_key))
        key = sealing_key_check(arena, offered, member->identity.site->key, key, revoked,
                                &(struct error){""});
    if (!key)
        return;
    add_to_keyring(member, arena, keyring_of_version(arena, key, granted));
    add_to_keyring(
        member, arena,
        recovered_unseal(arena, keyring_site_secret(member->keyring, key->key), sent->recovered));
}

bool member_take_keys(struct member *member, const char *folder, const SiteKeys *sent,
                      const struct keys *holder, struct error *error)
{
    const Claim *site = member->identity.site;
    const SiteKeyInfo *own = sent && sent->own ? sent->own : &(SiteKeyInfo)SITE_KEY_INFO__INIT;
    struct arena arena = {0};
    blob revoked = site_revoked_keys(member, &arena, folder, site->key, own->site_policy);
    const SignedSealingKey *chosen =
        sealing_key_choose(&arena, site, member->sealing_key, own->sealing_key, revoked, error);

    if (chosen && chosen != member->sealing_key)
        member->sealing_key = codec_clone(&member->arena, chosen);
    if (sent && sent->own)
        take_grant(member, &arena, sent, holder, revoked);
    arena_free(&arena);
    return chosen != NULL;
}

bool member_save_keys(const struct member *member, const char *folder, struct error *error)
{
    /* The statement goes first, so that a secret is never kept without the exclusions it came with.
     */
    return (!member->sealing_key || kept_sealing_key_save(folder, member->sealing_key, error)) &&
           (!member->keyring || keyring_save(folder, member->keyring, error));
}

KeyReport *member_key_report(const struct member *member, struct arena *arena, blob announced)
{
    ARENA_NEW(arena, KeyReport, report, KEY_REPORT__INIT);
    const SealingKey *kept = sealing_key_read(arena, member->sealing_key);
    const SiteSecret *secret = keyring_site_secret(member->keyring, kept->key);
    const SiteSecret *theirs = keyring_site_secret(member->keyring, announced);

    if (!blob_equal(kept->key, announced))
        report->newest = (SignedSealingKey *)member->sealing_key;
    if (theirs && (!secret || theirs->version > secret->version))
        secret = theirs;
    report->grant = grant_secret(arena, key_blob(member->keys.transport_public), secret);
    if (identity_is_person(&member->identity))
        report->proof = key_proof_make(arena, &member->keys, member->membership->certificate,
                                       announced.len ? announced : kept->key);
    return report;
}

const SiteKeys *keys_ask(struct connection *connection, struct arena *arena, KeyQuery *query,
                         struct error *error)
{
    int64_t until_us = clock_steady_us() + RATE_LIMIT_PATIENCE_US;

    for (;;) {
        connection_send(connection, MESSAGE_OF(READ_KEYS, read_keys, query));

        const Message *reply = connection_await(connection, arena, -1);
        const Refusal *refusal =
            reply && reply->body_case == MESSAGE__BODY_REFUSAL ? reply->refusal : NULL;

        if (reply && reply->body_case == MESSAGE__BODY_KEYS && reply->keys->own)
            return reply->keys;
        if (!refusal || !refusal->retry_ms || clock_steady_us() >= until_us) {
            error_set(error, "%s",
                      refusal ? refusal->text
                      : reply ? "the broker's reply is not understood; upgrade gpool"
                              : connection->failure.text);
            return NULL;
        }
        poll(NULL, 0, (int)MIN(refusal->retry_ms, LONGEST_PAUSE_MS));
    }
}

static bool has_news(const struct member *member, struct arena *arena, const Welcome *welcome)
{
    if (welcome->wants_key_report ||
        !blob_equal(sealing_key_read(arena, member->sealing_key)->key, welcome->sealing_key))
        return true;
    if (member->identity.holder->role == ROLE__ROLE_USER)
        return welcome->granted_key.len &&
               !keyring_has_version(member->keyring, welcome->granted_key);
    /* An operator who has the key while the broker has no grant of it tells the broker so. */
    if (keyring_site_secret(member->keyring, welcome->sealing_key))
        return !blob_equal(welcome->granted_key, welcome->sealing_key);
    return welcome->granted_key.len && blob_equal(welcome->granted_key, welcome->sealing_key);
}

void member_sync_keys(struct member *member, const char *folder, struct connection *connection,
                      const Welcome *welcome)
{
    int64_t until_us = clock_steady_us() + GRANT_PATIENCE_US;
    KeyQuery query = KEY_QUERY__INIT;
    struct arena arena = {0};
    struct error ignored;

    if (!has_news(member, &arena, welcome)) {
        arena_free(&arena);
        return;
    }
    query.report = member_key_report(member, &arena, welcome->sealing_key);

    const SiteKeys *sent = keys_ask(connection, &arena, &query, &ignored);

    query.report = NULL;
    while (sent && sent->grant_is_coming && clock_steady_us() < until_us) {
        poll(NULL, 0, GRANT_POLL_MS);
        sent = keys_ask(connection, &arena, &query, &ignored);
    }
    if (sent) {
        member_take_keys(member, folder, sent, &member->keys, &ignored);
        member_save_keys(member, folder, &ignored);
    }
    arena_free(&arena);
}

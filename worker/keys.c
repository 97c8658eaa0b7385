#include "worker/keys.h"

#include "base/log.h"
#include "proto/auth/keyring.h"
#include "proto/net/key_sync.h"
#include "worker/attempt/control.h"

static const SignedSealingKey *offered_key(const SiteKeys *sent)
{
    return sent && sent->own ? sent->own->sealing_key : NULL;
}

void keys_take(struct worker *worker, const SiteKeys *sent)
{
    struct member *member = &worker->member;
    const Keyring *before = member->keyring;
    struct error error;

    if (!offered_key(sent))
        return;
    if (!member_take_keys(member, worker->state.text, sent, &member->keys, &error))
        log_line("%s", error.text);
    if (!member_save_keys(member, worker->state.text, &error))
        log_line("cannot save the site's sealing key: %s", error.text);
    if (member->keyring != before)
        verifier_forget_users(&worker->verifier);
    /* This is not only for a change, since an earlier worker may have stopped right after one. */
    control_outdate_credentials(worker);
}

KeyReport *keys_report(const struct worker *worker, struct arena *arena, const SiteKeys *sent)
{
    const Keyring *held = worker->member.keyring;
    const SealingKey *key = sealing_key_read(arena, offered_key(sent));
    KeyReport *report = member_key_report(&worker->member, arena, key->key);

    if (sent && version_lacks_secrets(arena, key, sent->recovered, held))
        report->recovered = recovered_seal(arena, keyring_site_secret(held, key->key), held);
    return report;
}

void keys_handle_change(struct worker *worker, const SiteKeys *sent)
{
    KeyQuery query = KEY_QUERY__INIT;
    struct arena arena = {0};

    keys_take(worker, sent);
    query.report = keys_report(worker, &arena, sent);
    connection_send(&worker->connection, MESSAGE_OF(READ_KEYS, read_keys, &query));
    arena_free(&arena);
}

/*
 * The broker can make a local login for any name, so this gives it nothing that it could not get by
 * logging in. A key that an operator invited is a different matter, and is never granted here.
 */
static bool is_local_user(const struct worker *worker, struct arena *arena,
                          const Certificate *certificate, struct identity *user)
{
    const struct kept_site_policy *policy = &worker->verifier.site_policy;

    return certificate_verify(arena, certificate, user, &(struct error){""}) &&
           identity_is_person(user) && user->is_local &&
           blob_equal(user->site->key, worker->member.identity.site->key) &&
           !kept_site_policy_revokes(policy, user->holder->key) &&
           !kept_site_policy_revokes(policy, user->issuer->key) &&
           !(user->inviter && kept_site_policy_revokes(policy, user->inviter->key));
}

void keys_handle_pair_key_request(struct worker *worker, const PairKeyRequest *request)
{
    const struct member *self = &worker->member;
    PairKeyRequest answer = PAIR_KEY_REQUEST__INIT;
    struct arena arena = {0};
    struct identity user;

    answer.user = request->user;
    if (is_local_user(worker, &arena, request->user, &user))
        answer.grant = grant_make(
            &arena, user.holder->transport_key, sealing_key_read(&arena, self->sealing_key)->key,
            keyring_of_earlier_keys(&arena, self->keyring, &user, request->earlier_keys,
                                    request->n_earlier_keys));
    connection_send(&worker->connection, MESSAGE_OF(GRANT_PAIR_KEYS, grant_pair_keys, &answer));
    arena_free(&arena);
}

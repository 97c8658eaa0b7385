#include "broker/service/sealing_keys.h"

#include <string.h>
#include <utlist.h>

#include "base/log.h"
#include "broker/db/members.h"
#include "proto/auth/keyring.h"

#define MOST_VERSION_LEAD_US (HOUR_US * 24 * 3650)
#define LACKS_KEY                                                                                  \
    "it lacks its site's sealing key; an operator of the site must run 'gpool admin seal'"
#define IS_TOO_OLD "its gpool-worker is too old for sealed jobs; upgrade it"

SealingKeyRecord *sealing_key_load(struct store *store, struct arena *arena, const char *site)
{
    SealingKeyRecord *record = store_load(store, TABLE_SEALING_KEYS, key_of_text(site), arena,
                                          &sealing_key_record__descriptor);

    return record ? record
                  : arena_copy(arena, &(SealingKeyRecord)SEALING_KEY_RECORD__INIT, sizeof(*record));
}

static void save_record(struct broker *broker, const char *site, SealingKeyRecord *record)
{
    record->revision++;
    store_save(broker->store, TABLE_SEALING_KEYS, key_of_text(site), record);
}

SiteKeyInfo *sealing_keys_describe(struct broker *broker, const char *site, bool with_policy)
{
    const SiteRecord *record = site_load(broker->store, &broker->arena, site);
    ARENA_NEW(&broker->arena, SiteKeyInfo, info, SITE_KEY_INFO__INIT);

    info->name = arena_strdup(&broker->arena, site);
    info->site_key = record->key;
    info->sealing_key = sealing_key_load(broker->store, &broker->arena, site)->newest;
    info->site_policy = with_policy ? record->site_policy : NULL;
    return info;
}

SiteKeys *sealing_keys_of(struct broker *broker, const Principal *principal)
{
    ARENA_NEW(&broker->arena, SiteKeys, keys, SITE_KEYS__INIT);

    /* A worker gets the policy by itself, in its Welcome and whenever it changes. */
    keys->own = sealing_keys_describe(
        broker, principal->site, !principal->id || principal->claim->role != ROLE__ROLE_WORKER);
    keys->grant = principal->key_grant;
    if (principal->claim->role != ROLE__ROLE_USER)
        keys->recovered =
            sealing_key_load(broker->store, &broker->arena, principal->site)->recovered;
    return keys;
}

void sealing_keys_reset(struct broker *broker, const char *name, SiteRecord *site)
{
    site->sealing_key = (blob){0};
    store_delete(broker->store, TABLE_SEALING_KEYS, key_of_text(name));
}

void sealing_keys_note_holder(struct broker *broker, const char *site)
{
    SealingKeyRecord *record = sealing_key_load(broker->store, &broker->arena, site);

    if (record->newest)
        save_record(broker, site, record);
}

static bool grant_is_well_formed(const KeyGrant *grant)
{
    return grant->holder.len == KEY_BYTES && grant->sealing_key.len == KEY_BYTES &&
           key_grant__get_packed_size(grant) <= GRANT_MOST_BYTES;
}

static bool version_leaves_room(const struct broker *broker, const SealingKey *key,
                                const SealingKey *before)
{
    return key->version <=
           MAX(before->version + 1, (uint64_t)(broker->now_us + MOST_VERSION_LEAD_US));
}

static bool refuse_change(struct broker *broker, Refusal *refusal, const char *text)
{
    refusal->text = arena_strdup(&broker->arena, text);
    return false;
}

static bool refuse_as_outdated(struct broker *broker, Refusal *refusal)
{
    refusal->keys_have_changed = true;
    return refuse_change(broker, refusal,
                         "the site's sealing key or its holders have just changed; try again");
}

bool key_change_check(struct broker *broker, const KeyChange *change, const Claim *sender,
                      const SealingKeyRecord *record, blob site_key, Refusal *refusal)
{
    const SealingKey *before = sealing_key_read(&broker->arena, record->newest), *key = before;
    struct identity signer;
    struct error error;

    /* A client that lost the reply sends the same version again. */
    if (change && change->sealing_key &&
        !sealing_key_is_same(change->sealing_key, record->newest)) {
        if (!(key = sealing_key_verify(&broker->arena, change->sealing_key, site_key, &error)) ||
            !certificate_read(&broker->arena, change->sealing_key->signer, &signer, &error))
            return refuse_change(broker, refusal, error.text);
        if (!blob_equal(signer.holder->key, sender->key))
            return refuse_change(broker, refusal, "the sealing key is not this operator's own");
        if (!version_leaves_room(broker, key, before))
            return refuse_change(broker, refusal,
                                 "the sealing key's version would leave no room for later ones");
        if (key->version <= before->version ||
            (change->revision ? change->revision != record->revision
                              : !sealing_key_covers(key, before)))
            return refuse_as_outdated(broker, refusal);
    }
    for (size_t i = 0; change && i < change->n_grants; i++) {
        if (!grant_is_well_formed(change->grants[i]))
            return refuse_change(broker, refusal, "a grant of the sealing key is malformed");
        if (!blob_equal(change->grants[i]->sealing_key, key->key))
            return refuse_as_outdated(broker, refusal);
    }
    return true;
}

bool key_change_check_from(struct broker *broker, const KeyChange *change, const Principal *sender,
                           Refusal *refusal)
{
    return !change ||
           key_change_check(broker, change, sender->claim,
                            sealing_key_load(broker->store, &broker->arena, sender->site),
                            site_load(broker->store, &broker->arena, sender->site)->key, refusal);
}

static bool has_grant(const Principal *principal, blob sealing_key)
{
    return principal->key_grant && blob_equal(principal->key_grant->sealing_key, sealing_key);
}

const char *sealing_keys_fault(const struct session *worker)
{
    return !worker->worker.lacks_sealing_key ? ""
           : worker->worker.can_unseal       ? LACKS_KEY
                                             : IS_TOO_OLD;
}

static void set_lacks_key(struct broker *broker, struct session *worker, bool lacks)
{
    const struct node *node = core_node(broker->core, worker->principal->id);
    const char *was = sealing_keys_fault(worker);

    worker->worker.lacks_sealing_key = lacks;

    const char *fault = sealing_keys_fault(worker);

    /* A fault that the worker has reported stays. */
    if (!session_is_registered(worker) || strcmp(fault, was) == 0 ||
        strcmp(node->condition->fault, was) != 0)
        return;

    Condition *condition = codec_clone(&broker->arena, node->condition);

    condition->fault = (char *)fault;
    core_node_condition(broker->core, node->id, condition, broker->now_us);
    broker->event_log.reports++;
}

/* The worker gets the key before any later job, since a connection keeps its messages in order. */
static void tell_workers(struct broker *broker, const char *site, bool is_new)
{
    SiteKeys keys = SITE_KEYS__INIT;
    struct session *session;

    keys.own = sealing_keys_describe(broker, site, false);
    keys.recovered = sealing_key_load(broker->store, &broker->arena, site)->recovered;

    blob key = sealing_key_read(&broker->arena, keys.own->sealing_key)->key;

    DL_FOREACH2 (broker->sessions.by_age, session, newer) {
        if (!session_is_registered(session) || strcmp(session->principal->site, site) != 0 ||
            !(is_new || session->worker.lacks_sealing_key))
            continue;

        const Principal *worker =
            member_by_transport_key(broker->store, &broker->arena, session->route.transport_key);

        keys.grant = worker->key_grant;
        if (session->worker.can_unseal)
            session_send(&broker->sessions, session, MESSAGE_OF(KEYS, keys, &keys));
        if (!session->worker.can_unseal || !has_grant(worker, key))
            set_lacks_key(broker, session, true);
    }
}

static void save_version(struct broker *broker, const char *name, SealingKeyRecord *record,
                         SignedSealingKey *signed_key)
{
    SiteRecord *site = site_load(broker->store, &broker->arena, name);
    const SealingKey *key = sealing_key_read(&broker->arena, signed_key);

    if (sealing_key_covers(key, sealing_key_read(&broker->arena, record->missed)))
        record->missed = NULL;
    record->newest = signed_key;
    record->recovered = (blob){0};
    save_record(broker, name, record);
    site->sealing_key = key->key;
    site_save(broker->store, name, site);
}

static void save_grant(struct broker *broker, const char *site, KeyGrant *grant)
{
    struct arena arena = {0};
    Principal *holder = member_by_transport_key(broker->store, &arena, grant->holder.data);

    if (holder && !holder->status && strcmp(holder->site, site) == 0 &&
        (holder->id || invitation_is_usable(holder, broker->now_us))) {
        holder->key_grant = grant;
        member_save(broker->store, holder);
    }
    arena_free(&arena);
}

void key_change_apply(struct broker *broker, const char *site, const KeyChange *change)
{
    if (!change)
        return;

    SealingKeyRecord *record = sealing_key_load(broker->store, &broker->arena, site);
    bool is_new = change->sealing_key && !sealing_key_is_same(change->sealing_key, record->newest);

    if (is_new)
        save_version(broker, site, record, change->sealing_key);
    for (size_t i = 0; i < change->n_grants; i++)
        save_grant(broker, site, change->grants[i]);
    tell_workers(broker, site, is_new);
}

static bool signer_is_revoked(struct broker *broker, const SignedSealingKey *signed_key)
{
    struct identity signer;

    if (!certificate_read(&broker->arena, signed_key->signer, &signer, &(struct error){""}))
        return true;

    const Principal *known =
        member_by_transport_key(broker->store, &broker->arena, signer.holder->transport_key.data);

    return known && known->status;
}

/* Takes a version that a restore has lost. Returns whether it has become the site's newest. */
static bool take_lost_version(struct broker *broker, const struct session *session,
                              SignedSealingKey *offered)
{
    struct arena *arena = &broker->arena;
    const char *site = session->principal->site;
    SealingKeyRecord *record = sealing_key_load(broker->store, arena, site);
    const SealingKey *newest = sealing_key_read(arena, record->newest);
    const SealingKey *key = sealing_key_read(arena, offered);
    bool is_later = key->version > newest->version && sealing_key_covers(key, newest);

    if ((key->version <= newest->version && sealing_key_covers(newest, key)) ||
        sealing_key_is_same(offered, record->missed) ||
        !sealing_key_verify(arena, offered, site_load(broker->store, arena, site)->key,
                            &(struct error){""}) ||
        !version_leaves_room(broker, key, newest) ||
        !sealing_key_admits(arena, newest, offered->signer) || signer_is_revoked(broker, offered))
        return false;
    log_line("%s had a version of site %s's sealing key that the broker lacked", session->label,
             site);
    if (is_later) {
        save_version(broker, site, record, offered);
    } else {
        record->missed = offered;
        save_record(broker, site, record);
    }
    return is_later;
}

/* A worker adds to what it was sent, so the longer of two lists has more in it. */
static bool take_recovered(struct broker *broker, const char *site, blob recovered)
{
    SealingKeyRecord *record = sealing_key_load(broker->store, &broker->arena, site);

    if (recovered.len <= record->recovered.len || recovered.len > GRANT_MOST_BYTES)
        return false;
    record->recovered = recovered;
    save_record(broker, site, record);
    return true;
}

void sealing_keys_take_report(struct broker *broker, struct session *session,
                              const KeyReport *report)
{
    const char *site = session->principal->site;
    bool is_new = report && report->newest && take_lost_version(broker, session, report->newest);
    blob key = site_load(broker->store, &broker->arena, site)->sealing_key;
    Principal *member =
        member_by_transport_key(broker->store, &broker->arena, session->route.transport_key);
    const KeyProof *proof = report ? report->proof : NULL;
    bool holds_key = report && report->grant && grant_is_well_formed(report->grant) &&
                     blob_equal(report->grant->sealing_key, key) &&
                     member->claim->role != ROLE__ROLE_USER;
    bool adds_grant = holds_key && !has_grant(member, key);
    bool adds_proof = proof && !member->key_proof && proof->code.len == HASH_BYTES &&
                      proof->sealing_key.len == KEY_BYTES && !proof->base.n_unknown_fields;

    if (adds_grant)
        member->key_grant = report->grant;
    if (adds_proof)
        member->key_proof = report->proof;
    if (adds_grant || adds_proof)
        member_save(broker->store, member);

    bool adds_versions =
        holds_key && report->recovered.len && take_recovered(broker, site, report->recovered);

    if (is_new || adds_versions)
        tell_workers(broker, site, true);
    if (!session->is_worker)
        return;
    session->worker.can_unseal = report != NULL;
    set_lacks_key(broker, session, key.len && !holds_key);
    /* The key may have changed between the worker's Welcome and its registration. */
    if (report && !holds_key && !session_is_registered(session) && has_grant(member, key))
        session_send(&broker->sessions, session,
                     MESSAGE_OF(KEYS, keys, sealing_keys_of(broker, member)));
}

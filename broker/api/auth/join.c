/* Joining: the holder of a token becomes a member, replaces a member's key, or founds a site. */
#include "base/log.h"
#include "broker/api/handlers.h"
#include "broker/api/move/staging.h"
#include "broker/db/members.h"
#include "broker/db/meta.h"
#include "broker/service/events.h"
#include "broker/service/loans.h"
#include "broker/service/revocation.h"
#include "broker/service/sealing_keys.h"
#include "broker/service/site_rules.h"
#include "proto/auth/certificate.h"
#include "store/broker_tables.h"

struct joiner {
    Principal *invitation;
    Certificate *certificate;
    struct identity identity;
    Principal *same_key; /* the member that already has this key, or NULL */
    Principal *holder;   /* the member that already has this name, or NULL */
    bool founds;         /* the invitation is for a site */
    bool is_repeated;    /* it has joined with this certificate already */
    const KeyChange *key_change;
    Refusal refusal;
};

/* Returns whether the joiner's certificate is one that this invitation can produce. */
static bool follows_invitation(const struct joiner *joiner)
{
    const Certificate *invited = joiner->invitation->certificate, *own = joiner->certificate;
    const struct identity *identity = &joiner->identity;

    if (identity->holder->invitation)
        return false;
    if (joiner->founds)
        return own->n_claims == 2 && identity->holder->role == ROLE__ROLE_OPERATOR &&
               strcmp(identity->site->name, joiner->invitation->site) == 0;
    for (size_t i = 0; i < invited->n_claims && i < own->n_claims; i++)
        if (!blob_equal(invited->claims[i]->body, own->claims[i]->body))
            return false;
    return own->n_claims == invited->n_claims + 1;
}

static bool site_is_taken(struct broker *broker, const Principal *invitation)
{
    if (invitation->claim->replaces)
        return member_is_stale(broker->store, &broker->arena, invitation);
    if (signed_verify(invitation->certificate->claims[0], broker->keys.public, PURPOSE_CLAIM))
        return any_site_exists(broker->store);
    for (struct scan at = scan_from(broker->store, TABLE_SITES, (struct key){0}); scan_next(&at);)
        if (strcasecmp((const char *)at.key.bytes, invitation->site) == 0)
            return true;
    return false;
}

static bool invitation_is_open(struct broker *broker, const struct joiner *joiner,
                               struct error *error)
{
    const Principal *invitation = joiner->invitation;

    const char *deny_reason = member_deny_reason(broker->store, &broker->arena, invitation);

    /* The invitation may have been revoked since this connection was opened. */
    if (deny_reason)
        return FAIL(error, "%s", deny_reason);
    if (joiner->founds && !invitation->used && !invitation->claim->replaces &&
        site_load(broker->store, &broker->arena, invitation->site)->departure)
        return FAIL(error,
                    "site %s has left this grid, and this token lets its operator bring it back, "
                    "from the GPOOL_HOME that they use; a new site needs another name",
                    invitation->site);
    if (invitation->used >= invitation->claim->uses ||
        (joiner->founds && site_is_taken(broker, invitation)))
        return FAIL(error, "this token has already been used; ask an operator for a new one");
    if (broker->now_us >= invitation->claim->expires_us)
        return FAIL(error, "this token has expired; ask an operator for a new one");
    return !joiner->founds || arrivals_are_settled(broker->store, invitation->site, error);
}

/* A key may join a second time only under its own name, after its site's key has been replaced. */
static bool key_may_join(struct store *store, struct arena *arena, struct joiner *joiner,
                         struct error *error)
{
    const Principal *same_key = joiner->same_key;

    if (!same_key)
        return true;

    bool is_stale = joiner->founds || member_is_stale(store, arena, same_key);

    if (is_stale && !same_key->status && joiner->holder && joiner->holder->id == same_key->id &&
        blob_equal(same_key->claim->key, joiner->identity.holder->key))
        return true;
    joiner->refusal.needs_new_key = is_stale || same_key->status ||
                                    joiner->invitation->claim->replaces ||
                                    member_deny_reason(store, arena, same_key);
    return FAIL(error, "this key has joined already, as %s; join from an empty folder",
                principal_label(arena, same_key));
}

/* A node that may still run jobs keeps its name until it is revoked. */
static bool name_may_be_taken(struct store *store, struct arena *arena, struct joiner *joiner,
                              struct error *error)
{
    const Principal *holder = joiner->holder;

    if (!holder || joiner->same_key || joiner->founds || joiner->invitation->claim->replaces ||
        member_name_is_open(store, arena, holder))
        return true;
    joiner->refusal.name_taken = true;
    return FAIL(error, "the name %s is taken at site %s; choose another", holder->claim->name,
                holder->site);
}

/* Only an operator may bring grants for others, since only an operator can make them later. */
static bool keys_may_change(struct broker *broker, struct joiner *joiner, struct error *error)
{
    const KeyChange *change = joiner->key_change;
    const Claim *claim = joiner->identity.holder;
    const SealingKeyRecord *record =
        joiner->founds ? &(SealingKeyRecord)SEALING_KEY_RECORD__INIT
                       : sealing_key_load(broker->store, &broker->arena, joiner->invitation->site);
    Refusal refusal = REFUSAL__INIT;

    for (size_t i = 0; change && claim->role != ROLE__ROLE_OPERATOR && i < change->n_grants; i++)
        if (i || !blob_equal(change->grants[i]->holder, claim->transport_key))
            return FAIL(error, "only an operator can grant the sealing key to others");
    if (key_change_check(broker, change, claim, record, joiner->identity.site->key, &refusal))
        return true;
    joiner->refusal.keys_have_changed = refusal.keys_have_changed;
    return FAIL(error, "%s", refusal.text);
}

static void found_site(struct broker *broker, const struct joiner *joiner)
{
    const char *name = joiner->invitation->site;
    SiteRecord *site = site_load(broker->store, &broker->arena, name);
    bool replaces = joiner->invitation->claim->replaces;

    site->is_invited = replaces ? site->is_invited : any_site_exists(broker->store);
    site->key = joiner->identity.site->key;
    site->generation += replaces;
    site->revoked = false;
    site->site_policy = NULL;
    sealing_keys_reset(broker, name, site);
    site->arrival = site->departure = NULL;
    site_save(broker->store, name, site);
    store_delete(broker->store, TABLE_CLOSURES, key_of_text(name));
    if (replaces)
        revocation_after_new_site_key(broker, name);
    site_rules_note_site(broker);
    loans_apply(broker);
}

static void add_member(struct broker *broker, const struct joiner *joiner)
{
    Principal member = PRINCIPAL__INIT, *holder = joiner->holder;

    if (joiner->founds)
        found_site(broker, joiner);
    member.claim = joiner->identity.holder;
    member.site = joiner->invitation->site;
    member.certificate = joiner->certificate;

    const SiteRecord *site = site_load(broker->store, &broker->arena, member.site);
    /*
     * A person with a new key keeps their id, and so their jobs and their turn. A worker with a new
     * key is a new node.
     */
    bool keeps_id = holder && (joiner->same_key || member.claim->role != ROLE__ROLE_WORKER);

    member.id = keeps_id ? holder->id : ++broker->counters.last_member_id;
    member.site_generation = site->generation;
    member.move_count = site_move_count(&broker->arena, site);
    if (site->is_invited)
        member.full_name = arena_printf(&broker->arena, "%s@%s", member.claim->name, member.site);
    if (holder && !joiner->same_key && !holder->status) {
        holder->status = MEMBER_STATUS__MEMBER_STATUS_REPLACED;
        member_save(broker->store, holder);
        revocation_revoke_tokens(broker, holder);
        revocation_deny_sessions(broker);
    }
    member.awaits_pair_keys =
        joiner->identity.is_local && holder && !joiner->same_key && site->sealing_key.len;
    /* A token that is used up must not open the site's key to whoever finds it later. */
    if (++joiner->invitation->used >= joiner->invitation->claim->uses)
        joiner->invitation->key_grant = NULL;
    member_save(broker->store, joiner->invitation);
    member_add(broker->store, &member);
    if (member.claim->role != ROLE__ROLE_USER)
        sealing_keys_note_holder(broker, member.site);
    key_change_apply(broker, member.site, joiner->key_change);
    meta_save_counters(broker->store, &broker->counters);
    if (keeps_id && member.claim->role != ROLE__ROLE_WORKER)
        core_set_user_local(broker->core, member.id, joiner->identity.is_local);
    log_line("%s joined site %s with %s", principal_label(&broker->arena, &member), member.site,
             principal_label(&broker->arena, joiner->invitation));
    event_log_post(broker, member.site,
                   EVENT_PARTS(arena_printf(&broker->arena, "%s ", role_name(member.claim->role)),
                               member_name(&member), " joined"));
}

static bool admit(struct broker *broker, struct joiner *joiner, struct error *error)
{
    if (!certificate_verify(&broker->arena, joiner->certificate, &joiner->identity, error))
        return false;
    if (!follows_invitation(joiner))
        return FAIL(error, "the certificate does not come from this token");

    const Claim *claim = joiner->identity.holder;

    joiner->same_key =
        member_by_transport_key(broker->store, &broker->arena, claim->transport_key.data);
    joiner->holder = member_by_name(broker->store, &broker->arena, joiner->invitation->site,
                                    claim->role, claim->name);
    /* A client that lost the reply sends the same certificate again. */
    joiner->is_repeated =
        joiner->same_key && blob_equal(codec_pack(&broker->arena, joiner->same_key->certificate),
                                       codec_pack(&broker->arena, joiner->certificate));
    if (joiner->is_repeated)
        return true;
    if (!invitation_is_open(broker, joiner, error) ||
        !key_may_join(broker->store, &broker->arena, joiner, error) ||
        !name_may_be_taken(broker->store, &broker->arena, joiner, error) ||
        !keys_may_change(broker, joiner, error))
        return false;
    add_member(broker, joiner);
    return true;
}

void handle_join(const struct request *request)
{
    struct joiner joiner = {member_by_transport_key(request->broker->store, request->arena,
                                                    request->session->route.transport_key),
                            request->message->join,
                            .founds = request->session->principal->claim->role == ROLE__ROLE_SITE,
                            .key_change = request->message->key_change, .refusal = REFUSAL__INIT};
    struct error error;

    joiner.refusal.text = error.text;
    if (admit(request->broker, &joiner, &error))
        reply_done(request, !joiner.is_repeated, "");
    else
        refuse_with(request, &joiner.refusal);
}

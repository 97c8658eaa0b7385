#include "broker/members.h"

#include <string.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "broker/books.h"
#include "broker/recall.h"
#include "proto/certificate.h"
#include "proto/token.h"

Principal *member_by_transport_key(struct store *store, struct arena *arena, const uint8_t *key)
{
    return store_load(store, TABLE_PRINCIPALS, key_of_bytes(key_blob(key)), arena,
                      &principal__descriptor);
}

Principal *member_by_id(struct store *store, struct arena *arena, uint32_t id)
{
    blob transport_key;

    if (!store_get(store, TABLE_MEMBERS, key_of_id(id), &transport_key))
        die("member %u is missing from the store; " BROKER_REMEDY, id);
    return member_by_transport_key(store, arena, transport_key.data);
}

static SiteRecord *site_load(struct store *store, struct arena *arena, const char *name)
{
    return store_load(store, TABLE_SITES, key_of_text(name), arena, &site_record__descriptor);
}

bool site_exists(struct store *store, const char *name)
{
    return store_has(store, TABLE_SITES, key_of_text(name));
}

static bool any_site_exists(struct store *store)
{
    struct scan scan = scan_from(store, TABLE_SITES, (struct key){0});

    return scan_next(&scan);
}

static struct key name_key(const char *site, const Claim *claim)
{
    struct key key = key_of_text(claim->role == ROLE__ROLE_WORKER ? "node" : "user");

    key_add_text(&key, site);
    key_add_text(&key, claim->name);
    return key;
}

static bool name_is_taken(struct store *store, const char *site, const Claim *claim)
{
    return store_has(store, TABLE_NAMES, name_key(site, claim));
}

Principal *member_by_name(struct store *store, struct arena *arena, const char *site, Role role,
                          const char *name)
{
    Claim claim = {.role = role, .name = (char *)name};
    blob transport_key;

    if (!text_is_name(name) ||
        !store_get(store, TABLE_NAMES, name_key(site, &claim), &transport_key))
        return NULL;
    return member_by_transport_key(store, arena, transport_key.data);
}

static void principal_save(struct store *store, const Principal *principal)
{
    store_save(store, TABLE_PRINCIPALS, key_of_bytes(principal->claim->transport_key), principal);
}

char *members_first_token(struct broker *broker, const char *site, struct error *error)
{
    Principal principal = PRINCIPAL__INIT;
    Grid grid = GRID__INIT;
    struct keys keys;

    if (any_site_exists(broker->store)) {
        error_set(error, "this grid has its first operator already, who can invite others with "
                         "'gpool admin invite'");
        return NULL;
    }
    keys_generate(&keys);

    Claim claim = claim_make(ROLE__ROLE_SITE, site, &keys);

    claim.transport_key = key_blob(keys.transport_public);
    claim.invitation = true;
    claim.uses = 1;
    claim.expires_us = broker->now_us + TOKEN_LIFETIME_S * SECOND_US;
    principal.claim = &claim;
    principal.site = (char *)site;
    principal.certificate = certificate_extend(&broker->arena, NULL, &broker->keys, &claim);
    principal_save(broker->store, &principal);
    grid.address = (char *)broker->address;
    grid.broker_key = key_blob(broker->keys.public);
    grid.broker_transport_key = key_blob(broker->keys.transport_public);
    return token_format(&broker->arena, &grid, &keys, (blob){0});
}

static Principal *stored_principal(struct broker *broker, const struct session *session)
{
    return member_by_transport_key(broker->store, &broker->arena, session->route.transport_key);
}

void handle_hello(struct broker *broker, struct session *session, const Message *message)
{
    Welcome welcome = WELCOME__INIT;

    (void)message;
    if (session->allowance->connections > MEMBER_MOST_CONNECTIONS) {
        session_refuse(&broker->sessions, session,
                       "a member can have at most %d connections; end some of your gpool commands",
                       MEMBER_MOST_CONNECTIONS);
        return;
    }
    welcome.keep_s = broker->config.keep_s;
    if (recall_is_due(broker, session->principal))
        welcome.recall_from_id = broker->restore.oldest_job_id;
    welcome.heartbeat_ms = (uint32_t)(broker->config.heartbeat_us / MILLISECOND_US);
    welcome.now_us = broker->now_us;
    welcome.address = (char *)broker->address;
    if (session->principal->claim->invitation)
        welcome.invitation = stored_principal(broker, session)->certificate;
    session_send(&broker->sessions, session, MESSAGE_OF(WELCOME, welcome, &welcome));
}

static bool invitation_is_sound(struct broker *broker, const struct session *session,
                                const struct identity *offer, struct error *error)
{
    const Principal *inviter = session->principal;
    const Claim *claim = offer->holder;

    if (!claim->invitation || !claim->uses || !offer->inviter ||
        !blob_equal(offer->inviter->key, inviter->claim->key) ||
        !blob_equal(offer->site->key, site_load(broker->store, &broker->arena, inviter->site)->key))
        return FAIL(error, "the invitation is not this operator's own");

    /* An invitation whose reply was lost is made again. */
    const Principal *known =
        member_by_transport_key(broker->store, &broker->arena, claim->transport_key.data);

    if (known && (known->id || known->used || !blob_equal(known->claim->key, claim->key)))
        return FAIL(error, "the invitation's key is in use; invite again");
    if (*claim->name && name_is_taken(broker->store, inviter->site, claim))
        return FAIL(error, "site %s has a user named %s already; choose another name",
                    inviter->site, claim->name);
    return true;
}

void handle_invite(struct broker *broker, struct session *session, const Message *message)
{
    Principal principal = PRINCIPAL__INIT;
    struct identity offer;
    struct error error;

    if (!certificate_verify(&broker->arena, message->invite, &offer, &error) ||
        !invitation_is_sound(broker, session, &offer, &error)) {
        session_refuse(&broker->sessions, session, "%s", error.text);
        return;
    }
    principal.claim = offer.holder;
    principal.site = session->principal->site;
    principal.certificate = message->invite;
    principal_save(broker->store, &principal);
    books_note_action(broker, session, "made %s, for %s %s",
                      principal_label(&broker->arena, &principal), role_name(offer.holder->role),
                      *offer.holder->name ? offer.holder->name : "of any name");
    session_done(&broker->sessions, session, 1, "");
}

/* Whether the joiner's certificate is the one that this invitation can give. */
static bool follows_from(const Principal *invitation, const Certificate *certificate,
                         const struct identity *joiner)
{
    const Certificate *stem = invitation->certificate;

    if (joiner->holder->invitation)
        return false;
    if (invitation->claim->role == ROLE__ROLE_SITE)
        return certificate->n_claims == 2 && joiner->holder->role == ROLE__ROLE_OPERATOR &&
               strcmp(joiner->site->name, invitation->site) == 0;
    for (size_t i = 0; i < stem->n_claims && i < certificate->n_claims; i++)
        if (!blob_equal(stem->claims[i]->body, certificate->claims[i]->body))
            return false;
    return certificate->n_claims == stem->n_claims + 1;
}

static bool invitation_is_open(struct broker *broker, const Principal *invitation,
                               struct error *error)
{
    if (invitation->used >= invitation->claim->uses ||
        (invitation->claim->role == ROLE__ROLE_SITE && any_site_exists(broker->store)))
        return FAIL(error, "this token has already been used; ask an operator for a new one");
    if (broker->now_us >= invitation->claim->expires_us)
        return FAIL(error, "this token has expired; ask an operator for a new one");
    return true;
}

static void enrol(struct broker *broker, Principal *invitation, Certificate *certificate,
                  const struct identity *joiner)
{
    Principal member = PRINCIPAL__INIT;
    SiteRecord site = SITE_RECORD__INIT;

    member.id = ++broker->counters.last_member_id;
    member.claim = joiner->holder;
    member.site = invitation->site;
    member.certificate = certificate;
    invitation->used++;
    site.key = joiner->site->key;
    if (invitation->claim->role == ROLE__ROLE_SITE)
        store_save(broker->store, TABLE_SITES, key_of_text(member.site), &site);
    principal_save(broker->store, invitation);
    principal_save(broker->store, &member);
    store_put(broker->store, TABLE_MEMBERS, key_of_id(member.id), member.claim->transport_key);
    store_put(broker->store, TABLE_NAMES, name_key(member.site, member.claim),
              member.claim->transport_key);
    broker_save_counters(broker);
    log_line("%s joined site %s with %s", principal_label(&broker->arena, &member), member.site,
             principal_label(&broker->arena, invitation));
}

static bool admit(struct broker *broker, Principal *invitation, Certificate *certificate,
                  bool *name_taken, struct error *error)
{
    struct identity joiner;

    if (!certificate_verify(&broker->arena, certificate, &joiner, error))
        return false;
    if (!follows_from(invitation, certificate, &joiner))
        return FAIL(error, "the certificate does not come from this token");

    const Principal *known =
        member_by_transport_key(broker->store, &broker->arena, joiner.holder->transport_key.data);

    /* A join whose reply was lost is made again, word for word. */
    if (known && blob_equal(codec_pack(&broker->arena, known->certificate),
                            codec_pack(&broker->arena, certificate)))
        return true;
    if (!invitation_is_open(broker, invitation, error))
        return false;
    if (known)
        return FAIL(error, "this key has joined already, as %s; join from an empty folder",
                    principal_label(&broker->arena, known));
    *name_taken = name_is_taken(broker->store, invitation->site, joiner.holder);
    if (*name_taken)
        return FAIL(error, "the name %s is taken at site %s; choose another", joiner.holder->name,
                    invitation->site);
    enrol(broker, invitation, certificate, &joiner);
    return true;
}

void handle_join(struct broker *broker, struct session *session, const Message *message)
{
    Refusal refusal = REFUSAL__INIT;
    bool name_taken = false;
    struct error error;

    if (admit(broker, stored_principal(broker, session), message->join, &name_taken, &error)) {
        session_done(&broker->sessions, session, 1, "");
        return;
    }
    refusal.text = error.text;
    refusal.name_taken = name_taken;
    session_send_refusal(&broker->sessions, session, &refusal);
}

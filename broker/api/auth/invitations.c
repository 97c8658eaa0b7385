#include "broker/api/auth/invitations.h"

#include "broker/api/handlers.h"
#include "broker/db/members.h"
#include "broker/service/ledger.h"
#include "broker/service/sealing_keys.h"
#include "proto/auth/certificate.h"
#include "proto/auth/token.h"
#include "proto/model/job_spec.h"
#include "store/broker_tables.h"

void invitation_save(struct broker *broker, const char *site, Claim *claim,
                     Certificate *certificate)
{
    const SiteRecord *record = site_load(broker->store, &broker->arena, site);
    Principal principal = PRINCIPAL__INIT;

    principal.claim = claim;
    principal.site = (char *)site;
    principal.site_generation = record->generation;
    principal.move_count = site_move_count(&broker->arena, record);
    principal.certificate = certificate;
    member_save(broker->store, &principal);
}

char *invitation_token(struct broker *broker, const struct keys *keys, blob site_key)
{
    Grid grid = GRID__INIT;

    grid.address = (char *)broker->address;
    grid.broker_key = key_blob(broker->keys.public);
    grid.broker_transport_key = key_blob(broker->keys.transport_public);
    return token_format(&broker->arena, &grid, keys, site_key);
}

static bool may_name_site(const char *name, struct error *error)
{
    return strcasecmp(name, ANY_SITE) != 0 ||
           FAIL(error, "a site cannot be named %s, since --site any means every site", name);
}

char *invitations_first_token(struct broker *broker, const char *site, bool replaces,
                              struct error *error)
{
    const char *founded = first_site_name(broker->store, &broker->arena);
    struct keys keys;

    if (!founded && !may_name_site(site, error))
        return NULL;
    if (founded && !replaces && site_load(broker->store, &broker->arena, founded)->departure) {
        error_set(error,
                  "site %s has moved to another grid, and this broker only sends its members "
                  "there; for a new grid, use another state folder",
                  founded);
        return NULL;
    }
    if (founded && !replaces) {
        error_set(error, "this grid has its first operator already, who can invite others with "
                         "'gpool admin invite'; if their keys are lost, add --replace");
        return NULL;
    }
    keys_generate(&keys);

    Claim claim = claim_make(ROLE__ROLE_SITE, founded ? founded : site, &keys);

    claim.transport_key = key_blob(keys.transport_public);
    claim.invitation = true;
    claim.replaces = founded != NULL;
    claim.uses = 1;
    claim.expires_us = broker->now_us + TOKEN_LIFETIME_S * SECOND_US;
    invitation_save(broker, claim.name, &claim,
                    certificate_extend(&broker->arena, NULL, &broker->keys, &claim));
    return invitation_token(broker, &keys, (blob){0});
}

bool invitation_is_from(struct broker *broker, const Principal *inviter,
                        const struct identity *invited, struct error *error)
{
    return (invited->holder->invitation && invited->holder->uses && invited->inviter &&
            blob_equal(invited->inviter->key, inviter->claim->key) &&
            blob_equal(invited->site->key,
                       site_load(broker->store, &broker->arena, inviter->site)->key)) ||
           FAIL(error, "the invitation is not this operator's own");
}

/*
 * The key may be known as an unused invitation, since a client that lost the reply sends it again.
 */
static bool key_is_free(struct store *store, struct arena *arena, const Claim *claim,
                        struct error *error)
{
    const Principal *known = member_by_transport_key(store, arena, claim->transport_key.data);

    return !known ||
           (!known->id && !known->used && !known->status &&
            blob_equal(known->claim->key, claim->key)) ||
           FAIL(error, "the invitation's key is in use; invite again");
}

static bool name_is_free(struct store *store, struct arena *arena, const char *site,
                         const Claim *claim, struct error *error)
{
    const Principal *holder = member_by_name(store, arena, site, claim->role, claim->name);

    if (claim->local)
        return FAIL(error, "that invitation is only for the broker to hold");
    if (holder && holder->status && !claim->replaces && claim->role != ROLE__ROLE_WORKER)
        return FAIL(
            error,
            "user %s was revoked; --replace brings them back with their jobs, logs, files and "
            "account, so give another person another name",
            claim->name);
    if (holder && !holder->status && claim->replaces &&
        holder->claim->role == ROLE__ROLE_OPERATOR && claim->role == ROLE__ROLE_USER)
        return FAIL(error, "%s is an operator; add --operator, or revoke them first", claim->name);
    if (claim->replaces)
        return (holder && claim->role != ROLE__ROLE_WORKER) ||
               FAIL(error, "site %s has no user %s whose key could be replaced", site, claim->name);
    return !holder || member_deny_reason(store, arena, holder) ||
           FAIL(error,
                "site %s has a user named %s already; choose another name, or give them a new key "
                "with --replace",
                site, claim->name);
}

void handle_invite(const struct request *request)
{
    struct broker *broker = request->broker;
    const Principal *inviter = request->session->principal;
    const KeyChange *change = request->message->key_change;
    Refusal refusal = REFUSAL__INIT;
    struct identity invited;
    struct error error;

    if (!certificate_verify(request->arena, request->message->invite, &invited, &error) ||
        !invitation_is_from(broker, inviter, &invited, &error) ||
        !key_is_free(broker->store, request->arena, invited.holder, &error) ||
        !name_is_free(broker->store, request->arena, inviter->site, invited.holder, &error)) {
        refuse(request, "%s", error.text);
        return;
    }
    if (!key_change_check_from(broker, change, inviter, &refusal)) {
        refuse_with(request, &refusal);
        return;
    }
    invitation_save(broker, inviter->site, invited.holder, request->message->invite);
    if (change)
        sealing_keys_note_holder(broker, inviter->site);
    key_change_apply(broker, inviter->site, change);
    ledger_note_action(broker, request->session, "made invitation %s, %s %s %s",
                       key_fingerprint(invited.holder->key.data).text,
                       invited.holder->replaces ? "to replace the key of" : "for",
                       role_name(invited.holder->role),
                       *invited.holder->name ? invited.holder->name : "of any name");
    reply_done(request, 1, "");
}

/*
 * Returns the site whose name differs at most in case, or NULL. The rules file ignores case, so two
 * such sites could not be told apart.
 */
static const char *site_like(struct store *store, struct arena *arena, const char *name)
{
    for (struct scan at = scan_from(store, TABLE_SITES, (struct key){0}); scan_next(&at);)
        if (strcasecmp((const char *)at.key.bytes, name) == 0)
            return arena_strdup(arena, (const char *)at.key.bytes);
    return NULL;
}

static bool check_site_invitation(struct store *store, struct arena *arena,
                                  const Principal *inviter, const Claim *claim, struct error *error)
{
    if (!claim || claim->role != ROLE__ROLE_SITE || !claim->invitation || claim->uses != 1 ||
        claim->key.len != KEY_BYTES || claim->transport_key.len != KEY_BYTES ||
        !text_is_name(claim->name))
        return FAIL(error, "the invitation is malformed, or not this operator's own");
    if (!member_is_of_first_site(inviter) &&
        !(claim->replaces && strcmp(claim->name, inviter->site) == 0))
        return FAIL(error, "only the operators of the grid's first site, %s, can invite sites",
                    first_site_name(store, arena));
    if (claim->replaces && !site_exists(store, claim->name))
        return FAIL(error, "the grid has no site '%s'; see 'gpool sites'", claim->name);
    if (!claim->replaces && !may_name_site(claim->name, error))
        return false;
    /* The token for a site that has left is the one with which it can come back. */
    if (!claim->replaces && site_like(store, arena, claim->name) &&
        !site_load(store, arena, claim->name)->departure)
        return FAIL(error,
                    "the grid has a site %s already; choose another name, or give it a new key "
                    "with --replace",
                    site_like(store, arena, claim->name));
    return key_is_free(store, arena, claim, error);
}

void handle_invite_site(const struct request *request)
{
    struct broker *broker = request->broker;
    struct session *session = request->session;
    Certificate *certificate = request->message->invite_site;
    Claim *claim =
        certificate->n_claims == 1 &&
                signed_verify(certificate->claims[0], session->principal->claim->key.data,
                              PURPOSE_CLAIM)
            ? codec_unpack(request->arena, &claim__descriptor, certificate->claims[0]->body)
            : NULL;
    struct error error;

    if (!check_site_invitation(broker->store, request->arena, session->principal, claim, &error)) {
        refuse(request, "%s", error.text);
        return;
    }
    invitation_save(broker, claim->name, claim, certificate);
    ledger_note_action(broker, session, "made invitation %s, %s site %s",
                       key_fingerprint(claim->key.data).text,
                       claim->replaces ? "to replace the key of" : "for", claim->name);
    reply_done(request, 1, "");
}

#include "tools/client/invitations.h"

#include "base/log.h"
#include "proto/auth/token.h"
#include "tools/client/key_changes.h"
#include "tools/client/sealing_keys.h"

/* Makes the grant with which the invited member gets what it needs to unseal jobs. */
static bool make_grant(struct client *client, struct arena *arena, const Certificate *certificate,
                       KeyGrant **grant, struct error *error)
{
    const Keyring *keyring = client->member.keyring;
    const SiteSecret *secret = keyring_site_secret(keyring, client->sealing_key);
    struct identity invited;

    *grant = NULL;
    /* The broker says what is wrong with a certificate, such as that a user has signed it. */
    if (!client->sealing_key.len || !certificate_read(arena, certificate, &invited, error) ||
        (invited.holder->role == ROLE__ROLE_USER && !invited.holder->replaces))
        return true;
    if (!secret) {
        log_line("warning: you lack the site's sealing key, so the token cannot carry it; an "
                 "operator who has it must run 'gpool admin seal' before the token is used");
        return true;
    }
    if (invited.holder->role == ROLE__ROLE_USER)
        return grant_earlier_keys(&client->connection, arena, keyring, secret->sealing_key,
                                  &invited, grant, error);
    *grant = grant_secret(arena, invited.holder->transport_key, secret);
    return true;
}

static bool invite_member(struct client *client, struct arena *arena, Certificate *certificate,
                          struct error *error)
{
    Message *request = MESSAGE_OF(INVITE, invite, certificate);
    struct key_plan plan = {0};
    KeyGrant *grant;

    while (make_grant(client, arena, certificate, &grant, error)) {
        request->key_change = key_change_of_grant(arena, grant);
        if (client_ask(client, arena, request, MESSAGE__BODY_DONE, error))
            return true;
        if (!client_should_retry_keys(client, &plan) || !client_refresh_keys(client, arena, error))
            break;
    }
    return false;
}

char *client_invite(struct client *client, struct arena *arena, const struct invitation *invitation,
                    struct error *error)
{
    const struct member *self = &client->member;
    struct keys keys;

    if (!client->public_address && !client_connect(client, error))
        return NULL;
    keys_generate(&keys);

    Claim claim = claim_make(invitation->role, invitation->name, &keys);

    claim.invitation = true;
    claim.uses = invitation->uses;
    claim.replaces = invitation->replaces;
    claim.transport_key = key_blob(keys.transport_public);
    /* The expiry is by the broker's clock, because the broker checks it. */
    claim.expires_us =
        clock_wall_us() + client->clock_offset_us + invitation->lifetime_s * SECOND_US;

    /* A new site's certificate chain starts at its own key, not at ours. */
    bool is_site = invitation->role == ROLE__ROLE_SITE;
    Certificate *certificate = certificate_extend(
        arena, is_site ? NULL : self->membership->certificate, &self->keys, &claim);
    Grid grid = *self->membership->grid;

    if (is_site ? !client_ask(client, arena, MESSAGE_OF(INVITE_SITE, invite_site, certificate),
                              MESSAGE__BODY_DONE, error)
                : !invite_member(client, arena, certificate, error))
        return NULL;
    grid.address = (char *)client->public_address;
    grid.move_count = is_site ? 0 : grid.move_count;
    return token_format(arena, &grid, &keys, is_site ? (blob){0} : self->identity.site->key);
}

bool client_set_local_login(struct client *client, struct arena *arena, bool is_open,
                            struct error *error)
{
    LocalLogin login = LOCAL_LOGIN__INIT;
    struct keys keys;

    keys_generate(&keys);

    Claim claim = claim_make(ROLE__ROLE_USER, "", &keys);

    claim.invitation = claim.local = true;
    claim.uses = UINT32_MAX;
    if (is_open) {
        login.seed = key_blob(keys.seed);
        login.certificate = certificate_extend(arena, client->member.membership->certificate,
                                               &client->member.keys, &claim);
    }
    return client_ask(client, arena, MESSAGE_OF(SET_LOCAL_LOGIN, set_local_login, &login),
                      MESSAGE__BODY_DONE, error);
}

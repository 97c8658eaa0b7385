#include "tools/client/invitations.h"

#include "proto/auth/token.h"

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

    if (!client_ask(client, arena,
                    is_site ? MESSAGE_OF(INVITE_SITE, invite_site, certificate)
                            : MESSAGE_OF(INVITE, invite, certificate),
                    MESSAGE__BODY_DONE, error))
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

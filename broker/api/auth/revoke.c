/*
 * Finding the keys that an operator wants to revoke, and revoking a whole site. A member is revoked
 * by a new site policy that lists their keys.
 */
#include "broker/api/handlers.h"
#include "broker/db/members.h"
#include "broker/service/ledger.h"
#include "broker/service/revocation.h"
#include "proto/auth/certificate.h"
#include "store/broker_tables.h"

typedef VEC(Claim *) claims;

static void add_claims(struct arena *arena, const Principal *member, claims *found)
{
    struct identity identity;
    struct error error;

    if (!member || !certificate_read(arena, member->certificate, &identity, &error))
        return;
    VEC_PUSH(*found, identity.holder);
    /* The invitation is listed too, since its holder could make another key under this name. */
    if (identity_is_person(&identity) && identity.issuer->invitation)
        VEC_PUSH(*found, identity.issuer);
}

/* Adds the earlier keys of this name, and the invitations that could give it another. */
static void add_other_keys(struct broker *broker, const char *site, const char *name, claims *found)
{
    for (struct scan at = scan_from(broker->store, TABLE_PRINCIPALS, (struct key){0});
         *name && scan_next(&at);) {
        struct arena arena = {0};
        const Principal *each = scan_load(&at, &arena, &principal__descriptor);

        if (strcmp(each->site, site) == 0 && strcmp(each->claim->name, name) == 0 &&
            each->claim->role != ROLE__ROLE_SITE &&
            (each->status == MEMBER_STATUS__MEMBER_STATUS_REPLACED ||
             invitation_is_usable(each, broker->now_us)))
            add_claims(&broker->arena, codec_clone(&broker->arena, each), found);
        arena_free(&arena);
    }
}

void handle_find_members(const struct request *request)
{
    struct broker *broker = request->broker;
    const Principal *caller = request->session->principal;
    const char *name = request->message->find_members->name;
    struct name_parts parts = name_split(name);
    Members found = MEMBERS__INIT;
    claims all = {0};

    if (*parts.site && strcmp(parts.site, caller->site) != 0) {
        refuse(request,
               "%s is of another site, whose own operators can revoke it; 'gpool admin "
               "lend' says who may use site %s",
               name, caller->site);
        return;
    }
    found.is_site = site_exists(broker->store, name);
    add_claims(request->arena,
               member_by_typed_name(broker->store, request->arena, caller, ROLE__ROLE_USER, name),
               &all);
    add_claims(request->arena,
               member_by_typed_name(broker->store, request->arena, caller, ROLE__ROLE_WORKER, name),
               &all);
    add_other_keys(broker, caller->site, parts.name, &all);
    found.claims = all.items;
    found.n_claims = all.len;
    session_charge_rows(request->session, broker->counters.last_member_id);
    reply(request, MESSAGE_OF(MEMBERS, members, &found));
    VEC_FREE(all);
}

void handle_revoke_site(const struct request *request)
{
    struct broker *broker = request->broker;
    const char *name = request->message->revoke_site->name;
    SiteRecord *site =
        site_exists(broker->store, name) ? site_load(broker->store, request->arena, name) : NULL;

    if (!site || !site->is_invited) {
        refuse(request,
               site ? "the first site, %s, cannot be revoked"
                    : "the grid has no site '%s'; see 'gpool sites'",
               name);
        return;
    }
    revocation_revoke_site(broker, name, site, member_name(request->session->principal));
    ledger_note_action(broker, request->session, "revoked site %s", name);
    reply_done(request, 1, "");
}

#include "broker/service/revocation.h"

#include <utlist.h>

#include "broker/db/members.h"
#include "broker/service/deferred_replies.h"
#include "broker/service/effects.h"
#include "broker/service/job_credentials.h"
#include "broker/service/loans.h"
#include "broker/service/nodes.h"
#include "broker/service/reservations.h"
#include "store/broker_tables.h"
#include "store/discovery.h"

void revocation_deny_sessions(struct broker *broker)
{
    struct session *session;

    DL_FOREACH2 (broker->sessions.by_age, session, newer) {
        struct arena arena = {0};
        const uint8_t *key = session->principal->claim->transport_key.data;
        const char *deny_reason =
            session->deny_reason || principal_is_job_connection(session->principal)
                ? NULL
                : member_deny_reason(broker->store, &arena,
                                     member_by_transport_key(broker->store, &arena, key));

        /* An invitation's session is spared, since one that has just joined must get its reply. */
        if (deny_reason && !session->principal->claim->invitation) {
            session->deny_reason = arena_strdup(&session->arena, deny_reason);
            session->must_disconnect = broker->has_revoked_peers = true;
            deferred_drop(&broker->sessions, session);
            nodes_mark_unreachable(broker, session, deny_reason);
        }
        arena_free(&arena);
    }
    broker_apply(broker);
}

static void retire_node(struct broker *broker, const struct node *node, const char *actor)
{
    const Inventory nothing = INVENTORY__INIT;

    if (!node || node->record->revoked)
        return;
    core_revoke_node(broker->core, node->id, actor, broker->now_us);
    discovery_update(broker->store, node->site->name, node->id, &nothing);
    core_put_node(broker->core, node->id, node->name, node->site->name, &nothing);
}

static void revoke_invitations(struct broker *broker,
                               bool (*matches)(const Principal *invitation, const void *context),
                               const void *context)
{
    for (struct scan at = scan_from(broker->store, TABLE_PRINCIPALS, (struct key){0});
         scan_next(&at);) {
        struct arena arena = {0};
        Principal *each = scan_load(&at, &arena, &principal__descriptor);

        if (invitation_is_usable(each, broker->now_us) && matches(each, context)) {
            each->status = MEMBER_STATUS__MEMBER_STATUS_REVOKED;
            member_save(broker->store, each);
        }
        arena_free(&arena);
    }
}

static bool has_signed(const Principal *issuer, const Principal *holder)
{
    return signed_verify(holder->certificate->claims[holder->certificate->n_claims - 1],
                         issuer->claim->key.data, PURPOSE_CLAIM);
}

static bool signed_or_was_signed_by(const Principal *invitation, const void *member)
{
    return has_signed(invitation, member) || has_signed(member, invitation);
}

static bool is_for_site(const Principal *invitation, const void *site)
{
    return invitation->claim->role == ROLE__ROLE_SITE &&
           (!site || strcmp(invitation->site, site) == 0);
}

void revocation_revoke_tokens(struct broker *broker, const Principal *member)
{
    revoke_invitations(broker, signed_or_was_signed_by, member);
}

void revocation_revoke(struct broker *broker, Principal *member, const char *actor)
{
    member->status = MEMBER_STATUS__MEMBER_STATUS_REVOKED;
    member_save(broker->store, member);
    if (!member->id)
        return;
    revocation_revoke_tokens(broker, member);
    revocation_deny_sessions(broker);
    if (member->claim->role == ROLE__ROLE_WORKER)
        retire_node(broker, core_node(broker->core, member->id), actor);
    else
        core_control_all(broker->core, NULL, member->id, ACTION__ACTION_CANCEL, actor,
                         broker->now_us);
}

void revocation_after_new_site_key(struct broker *broker, const char *site)
{
    /*
     * The first site's invitations to other sites must be revoked. Tokens for a site's own members
     * stop working by themselves when its key changes.
     */
    if (!site_load(broker->store, &broker->arena, site)->is_invited)
        revoke_invitations(broker, is_for_site, NULL);
    revocation_deny_sessions(broker);
    core_control_all(broker->core, site, 0, ACTION__ACTION_HOLD, "", broker->now_us);
}

void revocation_revoke_site(struct broker *broker, const char *name, SiteRecord *site,
                            const char *actor)
{
    site->revoked = true;
    site_save(broker->store, name, site);
    revoke_invitations(broker, is_for_site, name);
    reservations_delete_of_site(broker, name);
    revocation_deny_sessions(broker);
    core_control_all(broker->core, name, 0, ACTION__ACTION_CANCEL, actor, broker->now_us);
    for (const struct node *node = NULL; (node = core_node_after(broker->core, node));)
        if (strcmp(node->site->name, name) == 0)
            retire_node(broker, node, actor);
    loans_apply(broker);
}

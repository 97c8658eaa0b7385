#include "broker/api/auth/revocation.h"

#include <utlist.h>

#include "broker/api/admin/reservations.h"
#include "broker/api/auth/site_policies.h"
#include "broker/api/nodes/workers.h"
#include "broker/db/members.h"
#include "broker/service/deferred_replies.h"
#include "broker/service/job_credentials.h"
#include "broker/service/ledger.h"
#include "proto/auth/certificate.h"
#include "store/broker_tables.h"
#include "store/discovery.h"

void revocation_review(struct broker *broker)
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

        /* One that has just joined must still get its answer. */
        if (deny_reason && !session->principal->claim->invitation) {
            session->deny_reason = arena_strdup(&session->arena, deny_reason);
            session->is_expelled = broker->has_revoked_peers = true;
            waiters_drop(broker, session);
            nodes_lose_worker(broker, session, deny_reason);
        }
        arena_free(&arena);
    }
    broker_apply(broker);
}

/* Acts on the jobs of a whole site, or on those of one user if `site` is NULL. */
static void control_jobs(struct broker *broker, const char *site, uint32_t user_id, Action action,
                         const char *actor)
{
    TREE_EACH (submission, &broker->core.submissions, struct submission, in_core)
        for (struct job *job = submission->jobs; job < submission->jobs + submission->job_count;
             job++)
            if (job->phase != PHASE_ABSENT && (site ? strcmp(job->request->reach->origin, site) == 0
                                                    : submission->user->id == user_id))
                core_control(&broker->core, job, action, actor, broker->now_us);
}

static void retire_node(struct broker *broker, const struct node *node, const char *actor)
{
    const Inventory nothing = INVENTORY__INIT;

    if (!node || node->record->revoked)
        return;
    core_revoke_node(&broker->core, node->id, actor, broker->now_us);
    discovery_file(broker->store, node->site->name, node->id, &nothing);
    core_put_node(&broker->core, node->id, node->name, node->site->name, &nothing);
}

static bool is_open_invitation(const struct broker *broker, const Principal *each)
{
    return each->claim->invitation && !each->status && each->used < each->claim->uses &&
           each->claim->expires_us > broker->now_us;
}

static void revoke_invitations(struct broker *broker,
                               bool (*is_meant)(const Principal *invitation, const void *context),
                               const void *context)
{
    for (struct scan at = scan_from(broker->store, TABLE_PRINCIPALS, (struct key){0});
         scan_next(&at);) {
        struct arena arena = {0};
        Principal *each = scan_load(&at, &arena, &principal__descriptor);

        if (is_open_invitation(broker, each) && is_meant(each, context)) {
            each->status = MEMBER_STATUS__MEMBER_STATUS_REVOKED;
            member_save(broker->store, each);
        }
        arena_free(&arena);
    }
}

static bool has_signed(const Principal *issuer, const Principal *holder)
{
    return signed_holds(holder->certificate->claims[holder->certificate->n_claims - 1],
                        issuer->claim->key.data, PURPOSE_CLAIM);
}

static bool is_next_to(const Principal *invitation, const void *member)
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
    revoke_invitations(broker, is_next_to, member);
}

void revocation_revoke(struct broker *broker, Principal *member, const char *actor)
{
    member->status = MEMBER_STATUS__MEMBER_STATUS_REVOKED;
    member_save(broker->store, member);
    if (!member->id)
        return;
    revocation_revoke_tokens(broker, member);
    revocation_review(broker);
    if (member->claim->role == ROLE__ROLE_WORKER)
        retire_node(broker, cluster_node(&broker->core.cluster, member->id), actor);
    else
        control_jobs(broker, NULL, member->id, ACTION__ACTION_CANCEL, actor);
}

void revocation_after_new_site_key(struct broker *broker, const char *site)
{
    /* Only the first site invites others. Its members' tokens go stale by themselves. */
    if (!site_load(broker->store, &broker->arena, site)->is_invited)
        revoke_invitations(broker, is_for_site, NULL);
    revocation_review(broker);
    control_jobs(broker, site, 0, ACTION__ACTION_HOLD, "");
}

typedef VEC(Claim *) claims;

static void add_claims(struct broker *broker, const Principal *member, claims *found)
{
    struct identity identity;
    struct error error;

    if (!member || !certificate_read(&broker->arena, member->certificate, &identity, &error))
        return;
    VEC_PUSH(*found, identity.holder);
    /* Whoever has a person's token could make another key under that name. */
    if (identity_is_person(&identity) && identity.issuer->invitation)
        VEC_PUSH(*found, identity.issuer);
}

/* The keys that the name had before, and the tokens that could give it another. */
static void add_other_keys(struct broker *broker, const char *site, const char *name, claims *found)
{
    for (struct scan at = scan_from(broker->store, TABLE_PRINCIPALS, (struct key){0});
         *name && scan_next(&at);) {
        struct arena arena = {0};
        const Principal *each = scan_load(&at, &arena, &principal__descriptor);

        if (strcmp(each->site, site) == 0 && strcmp(each->claim->name, name) == 0 &&
            each->claim->role != ROLE__ROLE_SITE &&
            (each->status == MEMBER_STATUS__MEMBER_STATUS_REPLACED ||
             is_open_invitation(broker, each)))
            add_claims(broker, codec_clone(&broker->arena, each), found);
        arena_free(&arena);
    }
}

void handle_find_members(struct broker *broker, struct session *session, const Message *message)
{
    const Principal *caller = session->principal;
    const char *name = message->find_members->name;
    struct name_parts parts = name_split(name);
    Members found = MEMBERS__INIT;
    claims all = {0};

    if (*parts.site && strcmp(parts.site, caller->site) != 0) {
        session_refuse(&broker->sessions, session,
                       "%s is of another site, whose own operators can revoke it; 'gpool admin "
                       "lend' says who may use site %s",
                       name, caller->site);
        return;
    }
    found.is_site = site_exists(broker->store, name);
    add_claims(broker, member_meant(broker, caller, ROLE__ROLE_USER, name), &all);
    add_claims(broker, member_meant(broker, caller, ROLE__ROLE_WORKER, name), &all);
    add_other_keys(broker, caller->site, parts.name, &all);
    found.claims = all.items;
    found.n_claims = all.len;
    session_charge_rows(session, broker->counters.last_member_id);
    session_send(&broker->sessions, session, MESSAGE_OF(MEMBERS, members, &found));
    VEC_FREE(all);
}

void revocation_revoke_site(struct broker *broker, const char *name, SiteRecord *site,
                            const char *actor)
{
    site->revoked = true;
    site_save(broker->store, name, site);
    revoke_invitations(broker, is_for_site, name);
    reservations_drop_site(broker, name);
    revocation_review(broker);
    control_jobs(broker, name, 0, ACTION__ACTION_CANCEL, actor);
    TREE_EACH (node, &broker->core.cluster.nodes, struct node, in_cluster)
        if (strcmp(node->site->name, name) == 0)
            retire_node(broker, node, actor);
    site_policies_apply(broker);
}

void handle_revoke_site(struct broker *broker, struct session *session, const Message *message)
{
    const char *name = message->revoke_site->name;
    SiteRecord *site =
        site_exists(broker->store, name) ? site_load(broker->store, &broker->arena, name) : NULL;

    if (!site || !site->is_invited) {
        session_refuse(&broker->sessions, session,
                       site ? "the first site, %s, cannot be revoked"
                            : "the grid has no site '%s'; see 'gpool sites'",
                       name);
        return;
    }
    revocation_revoke_site(broker, name, site, member_name(session->principal));
    ledger_note_action(broker, session, "revoked site %s", name);
    session_done(&broker->sessions, session, 1, "");
}

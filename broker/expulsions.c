#include "broker/expulsions.h"

#include <utlist.h>

#include "broker/books.h"
#include "broker/charters.h"
#include "broker/members.h"
#include "broker/nodes.h"
#include "broker/waiters.h"
#include "proto/certificate.h"
#include "store/broker_tables.h"
#include "store/discovery.h"

void expulsions_review(struct broker *broker)
{
    struct session *session;

    DL_FOREACH2 (broker->sessions.by_age, session, newer) {
        struct arena arena = {0};
        const char *bar = session->bar
                              ? NULL
                              : member_bar(broker->store, &arena,
                                           member_by_transport_key(broker->store, &arena,
                                                                   session->route.transport_key));

        /* One that has just joined must still get its answer. */
        if (bar && !session->principal->claim->invitation) {
            session->bar = arena_strdup(&session->arena, bar);
            session->is_expelled = broker->has_expelled = true;
            waiters_drop(broker, session);
            nodes_lose_worker(broker, session, bar);
        }
        arena_free(&arena);
    }
    broker_apply(broker);
}

/* Those of one user, or with an id of 0 of a whole site. */
static void control_jobs(struct broker *broker, const char *site, uint32_t user_id, Action action,
                         const char *actor)
{
    TREE_EACH (submission, &broker->core.submissions, struct submission, in_core)
        for (struct job *job = submission->jobs; job < submission->jobs + submission->job_count;
             job++)
            if (job->phase != PHASE_ABSENT &&
                (user_id ? submission->user->id == user_id
                         : strcmp(job->demand->reach->origin, site) == 0))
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

/* The token that it joined with may have uses left, and an operator may have made others. */
static void revoke_invitations(struct broker *broker, const Principal *member)
{
    const Signed *own = member->certificate->claims[member->certificate->n_claims - 1];

    for (struct scan at = scan_from(broker->store, TABLE_PRINCIPALS, (struct key){0});
         scan_next(&at);) {
        struct arena arena = {0};
        Principal *each = scan_load(&at, &arena, &principal__descriptor);

        if (each->claim->invitation && !each->standing && each->used < each->claim->uses &&
            each->claim->expires_us > broker->now_us &&
            (signed_holds(own, each->claim->key.data, PURPOSE_CLAIM) ||
             signed_holds(each->certificate->claims[each->certificate->n_claims - 1],
                          member->claim->key.data, PURPOSE_CLAIM))) {
            each->standing = STANDING__STANDING_REVOKED;
            member_save(broker->store, each);
        }
        arena_free(&arena);
    }
}

void expulsions_revoke(struct broker *broker, Principal *member, const char *actor)
{
    member->standing = STANDING__STANDING_REVOKED;
    member_save(broker->store, member);
    if (!member->id)
        return;
    revoke_invitations(broker, member);
    expulsions_review(broker);
    if (member->claim->role == ROLE__ROLE_WORKER)
        retire_node(broker, cluster_node(&broker->core.cluster, member->id), actor);
    else
        control_jobs(broker, NULL, member->id, ACTION__ACTION_CANCEL, actor);
}

void expulsions_after_new_site_key(struct broker *broker, const char *site)
{
    expulsions_review(broker);
    control_jobs(broker, site, 0, ACTION__ACTION_HOLD, "");
}

static void add_claims(struct broker *broker, const Principal *member, Members *found)
{
    struct identity identity;
    struct error error;

    if (!member || !certificate_read(&broker->arena, member->certificate, &identity, &error))
        return;
    found->claims[found->n_claims++] = identity.holder;
    /* Whoever has a person's token could make another key under that name. */
    if (identity_is_person(&identity) && identity.issuer->invitation)
        found->claims[found->n_claims++] = identity.issuer;
}

void handle_find_members(struct broker *broker, struct session *session, const Message *message)
{
    const Principal *caller = session->principal;
    const char *name = message->find_members->name;
    struct name_parts parts = name_split(name);
    Members found = MEMBERS__INIT;
    Claim *claims[3];

    if (*parts.site && strcmp(parts.site, caller->site) != 0) {
        session_refuse(&broker->sessions, session,
                       "%s is of another site, whose own operators can revoke it; 'gpool admin "
                       "lend' says who may use site %s",
                       name, caller->site);
        return;
    }
    found.claims = claims;
    found.is_site = site_exists(broker->store, name);
    add_claims(broker, member_meant(broker, caller, ROLE__ROLE_USER, name), &found);
    add_claims(broker, member_meant(broker, caller, ROLE__ROLE_WORKER, name), &found);
    session_send(&broker->sessions, session, MESSAGE_OF(MEMBERS, members, &found));
}

void handle_revoke_site(struct broker *broker, struct session *session, const Message *message)
{
    const char *name = message->revoke_site->name, *actor = member_name(session->principal);
    SiteRecord *site =
        site_exists(broker->store, name) ? site_load(broker->store, &broker->arena, name) : NULL;

    if (!site || !site->is_invited) {
        session_refuse(&broker->sessions, session,
                       site ? "the first site, %s, cannot be revoked"
                            : "the grid has no site '%s'; see 'gpool sites'",
                       name);
        return;
    }
    site->revoked = true;
    site_save(broker->store, name, site);
    expulsions_review(broker);
    control_jobs(broker, name, 0, ACTION__ACTION_CANCEL, actor);
    TREE_EACH (node, &broker->core.cluster.nodes, struct node, in_cluster)
        if (strcmp(node->site->name, name) == 0)
            retire_node(broker, node, actor);
    charters_apply(broker);
    books_note_action(broker, session, "revoked site %s", name);
    session_done(&broker->sessions, session, 1, "");
}

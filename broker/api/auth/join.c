/* The holder of a token becomes a member, takes over a name, or founds a site. */
#include <inttypes.h>

#include "base/log.h"
#include "broker/api/handlers.h"
#include "broker/db/members.h"
#include "broker/db/meta.h"
#include "broker/service/events.h"
#include "broker/service/loans.h"
#include "broker/service/revocation.h"
#include "proto/auth/certificate.h"
#include "store/broker_tables.h"

struct entrant {
    Principal *invitation;
    Certificate *certificate;
    struct identity identity;
    Principal *known;  /* under the same key */
    Principal *holder; /* of the same name */
    bool founds;
    Refusal refusal;
};

/* Whether the joiner's certificate is the one that this invitation can give. */
static bool follows_invitation(const struct entrant *entrant)
{
    const Certificate *stem = entrant->invitation->certificate, *own = entrant->certificate;
    const struct identity *joiner = &entrant->identity;

    if (joiner->holder->invitation)
        return false;
    if (entrant->founds)
        return own->n_claims == 2 && joiner->holder->role == ROLE__ROLE_OPERATOR &&
               strcmp(joiner->site->name, entrant->invitation->site) == 0;
    for (size_t i = 0; i < stem->n_claims && i < own->n_claims; i++)
        if (!blob_equal(stem->claims[i]->body, own->claims[i]->body))
            return false;
    return own->n_claims == stem->n_claims + 1;
}

static bool any_site_exists(struct store *store)
{
    struct scan scan = scan_from(store, TABLE_SITES, (struct key){0});

    return scan_next(&scan);
}

static bool site_is_taken(struct broker *broker, const Principal *invitation)
{
    if (invitation->claim->replaces)
        return member_is_stale(broker->store, &broker->arena, invitation);
    if (signed_holds(invitation->certificate->claims[0], broker->keys.public, PURPOSE_CLAIM))
        return any_site_exists(broker->store);
    for (struct scan at = scan_from(broker->store, TABLE_SITES, (struct key){0}); scan_next(&at);)
        if (strcasecmp((const char *)at.key.bytes, invitation->site) == 0)
            return true;
    return false;
}

static bool invitation_is_open(struct broker *broker, const struct entrant *entrant,
                               struct error *error)
{
    const Principal *invitation = entrant->invitation;

    const char *deny_reason = member_deny_reason(broker->store, &broker->arena, invitation);

    /* Its connection may be older than that. */
    if (deny_reason)
        return FAIL(error, "%s", deny_reason);
    if (invitation->used >= invitation->claim->uses ||
        (entrant->founds && site_is_taken(broker, invitation)))
        return FAIL(error, "this token has already been used; ask an operator for a new one");
    if (broker->now_us >= invitation->claim->expires_us)
        return FAIL(error, "this token has expired; ask an operator for a new one");
    return true;
}

/* A key that has joined comes again only after its site's has been replaced. */
static bool key_may_join(struct broker *broker, struct entrant *entrant, struct error *error)
{
    const Principal *known = entrant->known;

    if (!known)
        return true;

    bool is_stale = entrant->founds || member_is_stale(broker->store, &broker->arena, known);

    if (is_stale && !known->status && entrant->holder && entrant->holder->id == known->id &&
        blob_equal(known->claim->key, entrant->identity.holder->key))
        return true;
    entrant->refusal.needs_new_key = is_stale || known->status ||
                                     entrant->invitation->claim->replaces ||
                                     member_deny_reason(broker->store, &broker->arena, known);
    return FAIL(error, "this key has joined already, as %s; join from an empty folder",
                principal_label(&broker->arena, known));
}

/* A node that may still run jobs keeps its name until it is revoked. */
static bool name_may_be_taken(struct broker *broker, struct entrant *entrant, struct error *error)
{
    const Principal *holder = entrant->holder;

    if (!holder || entrant->known || entrant->founds || entrant->invitation->claim->replaces ||
        member_name_is_open(broker->store, &broker->arena, holder))
        return true;
    entrant->refusal.name_taken = true;
    return FAIL(error, "the name %s is taken at site %s; choose another", holder->claim->name,
                holder->site);
}

static void found_site(struct broker *broker, const struct entrant *entrant)
{
    const char *name = entrant->invitation->site;
    SiteRecord *site = site_load(broker->store, &broker->arena, name);
    bool replaces = entrant->invitation->claim->replaces;

    site->is_invited = replaces ? site->is_invited : any_site_exists(broker->store);
    site->key = entrant->identity.site->key;
    site->generation += replaces;
    site->revoked = false;
    site->site_policy = NULL;
    site_save(broker->store, name, site);
    if (replaces)
        revocation_after_new_site_key(broker, name);
    loans_apply(broker);
}

static void enrol(struct broker *broker, const struct entrant *entrant)
{
    Principal member = PRINCIPAL__INIT, *holder = entrant->holder;

    if (entrant->founds)
        found_site(broker, entrant);
    member.claim = entrant->identity.holder;
    member.site = entrant->invitation->site;
    member.certificate = entrant->certificate;

    const SiteRecord *site = site_load(broker->store, &broker->arena, member.site);
    /* A person keeps their jobs and their turn. Another worker is another node. */
    bool succeeds = holder && (entrant->known || member.claim->role != ROLE__ROLE_WORKER);

    member.id = succeeds ? holder->id : ++broker->counters.last_member_id;
    member.site_generation = site->generation;
    if (site->is_invited)
        member.full_name = arena_printf(&broker->arena, "%s@%s", member.claim->name, member.site);
    if (holder && !entrant->known && !holder->status) {
        holder->status = MEMBER_STATUS__MEMBER_STATUS_REPLACED;
        member_save(broker->store, holder);
        revocation_revoke_tokens(broker, holder);
        revocation_review(broker);
    }
    entrant->invitation->used++;
    member_save(broker->store, entrant->invitation);
    member_add(broker->store, &member);
    meta_save_counters(broker->store, &broker->counters);
    if (succeeds && member.claim->role != ROLE__ROLE_WORKER)
        queue_user(&broker->core.queue, member.id)->is_local = entrant->identity.is_local;
    log_line("%s joined site %s with %s", principal_label(&broker->arena, &member), member.site,
             principal_label(&broker->arena, entrant->invitation));
    event_log_post(broker, member.site, "%s joined", principal_label(&broker->arena, &member));
}

static bool admit(struct broker *broker, struct entrant *entrant, struct error *error)
{
    if (!certificate_verify(&broker->arena, entrant->certificate, &entrant->identity, error))
        return false;
    if (!follows_invitation(entrant))
        return FAIL(error, "the certificate does not come from this token");

    const Claim *claim = entrant->identity.holder;

    entrant->known =
        member_by_transport_key(broker->store, &broker->arena, claim->transport_key.data);
    entrant->holder = member_by_name(broker->store, &broker->arena, entrant->invitation->site,
                                     claim->role, claim->name);
    /* A join whose reply was lost is made again, word for word. */
    if (entrant->known && blob_equal(codec_pack(&broker->arena, entrant->known->certificate),
                                     codec_pack(&broker->arena, entrant->certificate)))
        return true;
    if (!invitation_is_open(broker, entrant, error) || !key_may_join(broker, entrant, error) ||
        !name_may_be_taken(broker, entrant, error))
        return false;
    enrol(broker, entrant);
    return true;
}

void handle_join(const struct request *request)
{
    struct entrant entrant = {member_by_transport_key(request->broker->store, request->arena,
                                                      request->session->route.transport_key),
                              request->message->join,
                              .founds = request->session->principal->claim->role == ROLE__ROLE_SITE,
                              .refusal = REFUSAL__INIT};
    struct error error;

    entrant.refusal.text = error.text;
    if (admit(request->broker, &entrant, &error))
        reply_done(request, 1, "");
    else
        refuse_with(request, &entrant.refusal);
}

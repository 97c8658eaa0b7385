#include "broker/service/site_policies.h"

#include <utlist.h>

#include "base/log.h"
#include "broker/db/members.h"
#include "broker/service/ledger.h"
#include "broker/service/loans.h"
#include "broker/service/revocation.h"
#include "proto/auth/site_policy.h"

#define MOST_VERSION_LEAD_US (HOUR_US * 24 * 3650)

static void apply_revocations(struct broker *broker, const struct session *sender,
                              const SitePolicy *site_policy, const char *actor)
{
    for (size_t i = 0; i < site_policy->n_revoked; i++) {
        Principal *member = member_by_transport_key(broker->store, &broker->arena,
                                                    site_policy->revoked[i]->transport_key.data);

        if (!member || member->status == MEMBER_STATUS__MEMBER_STATUS_REVOKED ||
            (strcmp(member->site, sender->principal->site) != 0 &&
             !(member->claim->role == ROLE__ROLE_SITE &&
               member_is_of_first_site(sender->principal))) ||
            !blob_equal(member->claim->key, site_policy->revoked[i]->key))
            continue;
        if (member->id)
            ledger_note_action_on(broker, sender,
                                  arena_printf(&broker->arena, "%s %s ",
                                               sender->principal->claim->role == ROLE__ROLE_WORKER
                                                   ? "reported the revocation of"
                                                   : "revoked",
                                               role_name(member->claim->role)),
                                  member_name(member), "");
        revocation_revoke(broker, member, actor);
    }
}

static bool revokes(const SitePolicy *site_policy, blob key)
{
    for (size_t i = 0; i < site_policy->n_revoked; i++)
        if (blob_equal(site_policy->revoked[i]->key, key))
            return true;
    return false;
}

/*
 * The first site's policy lists the sites that it has revoked, so that a restore cannot undo that.
 */
static void revoke_sites(struct broker *broker, const struct session *sender,
                         const SitePolicy *before, const SitePolicy *after, const char *actor)
{
    const char *name;

    for (size_t i = 0; (name = core_site_name(broker->core, i)); i++) {
        SiteRecord *site = site_load(broker->store, &broker->arena, name);

        if (!site->is_invited || site->revoked || !revokes(after, site->key) ||
            revokes(before, site->key))
            continue;
        ledger_note_action(broker, sender, "reported the revocation of site %s", name);
        revocation_revoke_site(broker, name, site, actor);
    }
}

static void note_loans(struct broker *broker, const struct session *sender,
                       const SitePolicy *before, const SitePolicy *after)
{
    for (size_t i = 0; i < before->n_loans; i++)
        if (!site_policy_loan(after, before->loans[i]->site))
            ledger_note_action(broker, sender, "withdrew the trust in site %s",
                               before->loans[i]->site);
    for (size_t i = 0; i < after->n_loans; i++) {
        const Loan *loan = after->loans[i], *earlier = site_policy_loan(before, loan->site);

        if (!earlier || !blob_equal(earlier->site_key, loan->site_key))
            ledger_note_action(broker, sender, "trusted site %s, of fingerprint %s", loan->site,
                               site_fingerprint(loan->site_key.data).text);
        else if (!blob_equal(codec_pack(&broker->arena, earlier), codec_pack(&broker->arena, loan)))
            ledger_note_action(broker, sender, "changed what site %s may borrow", loan->site);
    }
}

static void send_to_workers(struct broker *broker, const char *site,
                            SignedSitePolicy *signed_policy)
{
    struct session *session;

    /* This includes workers that have not registered yet, whose Welcome had the old policy. */
    DL_FOREACH2 (broker->sessions.by_age, session, newer)
        if (session->principal->claim->role == ROLE__ROLE_WORKER && session->principal->id &&
            !session->deny_reason && session->bulk.kind == BULK_NONE &&
            strcmp(session->principal->site, site) == 0)
            session_send(&broker->sessions, session,
                         MESSAGE_OF(SITE_POLICY, site_policy, signed_policy));
}

/*
 * Returns whether the signer is still a member. After a restore the signer may be unknown; then the
 * nearest known key in their certificate must be one that could still have admitted them.
 */
static bool signer_is_valid(struct store *store, struct arena *arena, const Certificate *signer)
{
    for (size_t i = signer->n_claims; i-- > 1;) {
        const Claim *claim = codec_unpack(arena, &claim__descriptor, signer->claims[i]->body);
        const Principal *known = member_by_transport_key(store, arena, claim->transport_key.data);

        if (known)
            return !known->status && blob_equal(known->claim->key, claim->key) &&
                   (known->id || known->used < known->claim->uses);
    }
    return false;
}

bool site_policy_take(struct broker *broker, const struct session *sender,
                      SignedSitePolicy *signed_policy, struct error *error)
{
    const char *name = sender->principal->site;
    SiteRecord *site = site_load(broker->store, &broker->arena, name);
    const SitePolicy *before = site_policy_read(&broker->arena, site->site_policy);
    struct identity signer;
    const SitePolicy *site_policy = site_policy_verify(
        &broker->arena, signed_policy, site->key, key_blob(broker->keys.public), &signer, error);

    if (!site_policy)
        return false;
    /* A client that lost the reply sends the same policy again. */
    if (site->site_policy &&
        blob_equal(site->site_policy->site_policy->body, signed_policy->site_policy->body))
        return true;

    const Principal *author =
        member_by_transport_key(broker->store, &broker->arena, signer.holder->transport_key.data);

    if (!signer_is_valid(broker->store, &broker->arena, signed_policy->signer))
        return FAIL(error, "the site policy is signed by a revoked operator");
    if (site_policy->version >
        MAX(before->version + 1, (uint64_t)(broker->now_us + MOST_VERSION_LEAD_US)))
        return FAIL(error, "the site policy's version would leave no room for later ones");
    if (site_policy->version <= before->version ||
        (sender->principal->claim->role != ROLE__ROLE_WORKER &&
         site_policy->follows < before->version))
        return FAIL(error, "another operator has just changed what site %s trusts; try again",
                    name);
    site->site_policy = signed_policy;
    site_save(broker->store, name, site);
    note_loans(broker, sender, before, site_policy);
    send_to_workers(broker, name, signed_policy);
    loans_apply(broker);

    const char *actor = author ? member_name(author) : signer.holder->name;

    apply_revocations(broker, sender, site_policy, actor);
    if (!site->is_invited)
        revoke_sites(broker, sender, before, site_policy, actor);
    return true;
}

void site_policy_take_from_worker(struct broker *broker, const struct session *worker,
                                  SignedSitePolicy *signed_policy)
{
    struct error error;

    if (signed_policy && site_policy_take(broker, worker, signed_policy, &error))
        log_line("%s had a newer site policy than the broker", worker->label);
}

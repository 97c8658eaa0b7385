#include "tools/client/sites.h"

#include <string.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "tools/client/loan_zone.h"

const SiteList *client_list_sites(struct client *client, struct arena *arena, struct error *error)
{
    const Message *reply = client_ask(client, arena, EMPTY_MESSAGE(LIST_SITES, list_sites),
                                      MESSAGE__BODY_SITES, error);
    const Claim *own = client->member.identity.site;

    for (size_t i = 0; reply && i < reply->sites->n_sites; i++) {
        SiteInfo *site = reply->sites->sites[i];

        if (!site->record || site->record->key.len != KEY_BYTES || !text_is_name(site->name)) {
            error_set(error, "the broker's reply is not understood; upgrade gpool");
            return NULL;
        }
        if (strcmp(site->name, own->name) == 0)
            site->record->key = own->key;
    }
    return reply ? reply->sites : NULL;
}

const SiteInfo *site_named(const SiteList *sites, const char *name)
{
    for (size_t i = 0; i < sites->n_sites; i++)
        if (strcmp(sites->sites[i]->name, name) == 0)
            return sites->sites[i];
    return NULL;
}

/*
 * Stores the policy in GPOOL_HOME if it is newer than the copy there. With that copy, a broker
 * cannot get an operator to sign an outdated policy again by showing it as the latest. A full disk
 * must not keep an operator from revoking a key, so a copy that cannot be saved is no failure.
 */
static bool keep_site_policy(const struct client *client, const SignedSitePolicy *signed_copy,
                             struct kept_site_policy *kept, struct error *error)
{
    struct path folder = member_user_folder();
    bool changed;

    if (!kept_site_policy_load(kept, &client->member, folder.text, error))
        return false;
    if (kept_site_policy_offer(kept, &client->member, folder.text, signed_copy, &changed, error))
        return true;
    if (changed)
        log_line("warning: you keep no copy of the site's newest policy: %s", error->text);
    return changed;
}

SitePolicy *site_policy_draft(struct client *client, struct arena *arena, const SiteList *sites,
                              struct error *error)
{
    const SiteInfo *own = site_named(sites, client->member.identity.site->name);
    struct kept_site_policy kept = {0};
    SitePolicy *draft = NULL;

    if (client->member.identity.holder->role != ROLE__ROLE_OPERATOR) {
        error_set(error, "that is for operators only");
    } else if (keep_site_policy(client, own ? own->record->site_policy : NULL, &kept, error)) {
        const KeptSitePolicy *file = codec_clone(arena, kept.file);
        const SitePolicy *newest = codec_clone(arena, kept.terms);

        draft = arena_copy(arena, newest, sizeof(*newest));
        draft->loans = ARENA_ARRAY(arena, Loan *, newest->n_loans + 1);
        draft->revoked = file->revoked;
        draft->n_revoked = file->n_revoked;
        for (size_t i = 0; i < newest->n_loans; i++)
            draft->loans[i] = newest->loans[i];
    }
    kept_site_policy_free(&kept);
    return draft;
}

bool site_policy_drop_loan(SitePolicy *draft, const char *site)
{
    size_t kept = 0, count = draft->n_loans;

    for (size_t i = 0; i < count; i++)
        if (strcmp(draft->loans[i]->site, site) != 0)
            draft->loans[kept++] = draft->loans[i];
    draft->n_loans = kept;
    return kept < count;
}

void site_policy_revoke(SitePolicy *draft, struct arena *arena, const Claim *claim)
{
    ARENA_NEW(arena, RevokedKey, revoked, REVOKED_KEY__INIT);

    for (size_t i = 0; i < draft->n_revoked; i++)
        if (blob_equal(draft->revoked[i]->key, claim->key))
            return;

    RevokedKey **longer = ARENA_ARRAY(arena, RevokedKey *, draft->n_revoked + 1);

    for (size_t i = 0; i < draft->n_revoked; i++)
        longer[i] = draft->revoked[i];
    draft->revoked = longer;
    revoked->key = claim->key;
    revoked->transport_key = claim->transport_key;
    draft->revoked[draft->n_revoked++] = revoked;
}

SignedSitePolicy *site_policy_sign(const struct client *client, struct arena *arena,
                                   SitePolicy *draft, blob broker_key)
{
    ARENA_NEW(arena, SignedSitePolicy, signed_copy, SIGNED_SITE_POLICY__INIT);

    draft->broker_key = broker_key;
    draft->follows = draft->version;
    for (size_t i = 0; i < draft->n_loans; i++)
        loan_zone_renew(arena, draft->loans[i]);
    /*
     * The version is at least the broker's time. It therefore exceeds every earlier version, even
     * one that the broker lost when it was restored from a backup.
     */
    draft->version =
        MAX(draft->version + 1, (uint64_t)MAX(clock_wall_us() + client->clock_offset_us, 0));
    signed_copy->site_policy = signed_make(arena, &client->member.keys, PURPOSE_SITE_POLICY, draft);
    signed_copy->signer = client->member.membership->certificate;
    return signed_copy;
}

bool site_policy_publish(struct client *client, struct arena *arena, SitePolicy *draft,
                         KeyChange *keys, struct error *error)
{
    SignedSitePolicy *signed_copy =
        site_policy_sign(client, arena, draft, client->member.membership->grid->broker_key);
    Message *request = MESSAGE_OF(SITE_POLICY, site_policy, signed_copy);
    struct kept_site_policy kept = {0};

    request->key_change = keys;

    bool published = client_ask(client, arena, request, MESSAGE__BODY_DONE, error) &&
                     keep_site_policy(client, signed_copy, &kept, error);

    kept_site_policy_free(&kept);
    return published;
}

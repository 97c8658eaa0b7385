#include "broker/api/move/admission.h"

#include <string.h>
#include <strings.h>

#include "broker/db/members.h"

bool admission_token_is_usable(struct broker *broker, struct arrival_sender sender,
                               struct error *error)
{
    const Principal *token = sender.token;

    if (!token)
        return true;
    if (signed_verify(token->certificate->claims[0], broker->keys.public, PURPOSE_CLAIM))
        return FAIL(error, "this token is for a grid's first site, and so cannot bring a grid "
                           "along; a backup moves a broker to another machine");
    if (token->status || token->used ||
        (token->claim->replaces && member_is_stale(broker->store, &broker->arena, token)))
        return FAIL(error, "this token has been used or revoked; ask for a new one");
    return invitation_is_usable(token, broker->now_us) ||
           FAIL(error, "this token has expired; ask for a new one");
}

/*
 * The grid keeps the members and the ledger of a site that has left under the name that it had. So
 * only that site can have the name again, and it can come back under no other. A token that
 * replaces a site's key gives its name away, but never while that site is live.
 */
static bool may_come_beside(struct arrival_sender sender, const Claim *site, const char *name,
                            const SiteRecord *other, struct error *error)
{
    bool has_same_key = blob_equal(other->key, site->key);

    if (!sender.token)
        return FAIL(error, "that folder already holds the broker of site %s; name a new one", name);
    if (strcasecmp(name, site->name) != 0)
        return !has_same_key ||
               FAIL(error, "that grid knows your site as %s; ask for a token for that name", name);
    if (strcmp(name, site->name) != 0)
        return FAIL(error, "that grid has a site %s already; ask for a token for another name",
                    name);
    if (!other->departure)
        return (other->revoked && sender.token->claim->replaces) ||
               FAIL(error,
                    "that grid has a site %s already; ask for a token for another name, or if that "
                    "site was founded by mistake, have it revoked and ask for a token with "
                    "--replace",
                    name);
    return has_same_key || sender.token->claim->replaces ||
           FAIL(error,
                "the name %s belongs to a site with another key, which has left that grid; ask for "
                "another name, or if that was your site, for a token with --replace",
                name);
}

bool admission_check(struct broker *broker, struct arrival_sender sender, const Claim *site,
                     struct error *error)
{
    if (!admission_token_is_usable(broker, sender, error))
        return false;
    if (strcmp(site->name, sender.site) != 0)
        return FAIL(error, "the site must come under the name %s", sender.site);
    for (struct scan at = scan_from(broker->store, TABLE_SITES, (struct key){0}); scan_next(&at);)
        if (!may_come_beside(sender, site, (const char *)at.key.bytes,
                             scan_load(&at, &broker->arena, &site_record__descriptor), error))
            return false;
    return true;
}

void admission_use_token(struct broker *broker, struct arrival_sender sender)
{
    if (!sender.token)
        return;

    Principal token = *sender.token;

    token.used++;
    member_save(broker->store, &token);
}

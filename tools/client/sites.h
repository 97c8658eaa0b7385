/*
 * Lists the grid's sites, and changes the site policy (loans and revoked keys) of the user's own.
 */
#pragma once

#include "proto/auth/site_policy.h"
#include "tools/client/client.h"

/*
 * Returns NULL on failure. The key of the user's own site is taken from the user's certificate,
 * whatever the broker says.
 */
const SiteList *client_list_sites(struct client *client, struct arena *arena, struct error *error);
/* Returns NULL if no site has that name. */
const SiteInfo *site_named(const SiteList *sites, const char *name);

/*
 * Returns an editable copy of the newest site policy, with room for one more loan. Returns NULL on
 * failure, and for a user who is not an operator.
 */
SitePolicy *site_policy_draft(struct client *client, struct arena *arena, const SiteList *sites,
                              struct error *error);
/* Returns whether the draft had a loan to that site. */
bool site_policy_drop_loan(SitePolicy *draft, const char *site);
/* Adds the claim's keys to the draft's revoked keys, unless they are there already. */
void site_policy_revoke(SitePolicy *draft, struct arena *arena, const Claim *claim);
/* Signs the draft as the next version, for the grid of this broker. */
SignedSitePolicy *site_policy_sign(const struct client *client, struct arena *arena,
                                   SitePolicy *draft, blob broker_key);
/*
 * Signs the draft as the next version, sends it to the broker together with `keys`, which may be
 * NULL, and keeps a copy.
 */
bool site_policy_publish(struct client *client, struct arena *arena, SitePolicy *draft,
                         KeyChange *keys, struct error *error);

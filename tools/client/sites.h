/* The grid's sites, and changes to the charter of the caller's own. */
#pragma once

#include "proto/auth/site_policy.h"
#include "tools/client/client.h"

/* The caller's own site has the key of the caller's certificate, whatever the broker says. NULL on
 * failure. */
const SiteList *client_list_sites(struct client *client, struct arena *arena, struct error *error);
/* NULL if there is none of that name. */
const SiteInfo *site_named(const SiteList *sites, const char *name);

/* The newest charter, with room for a further loan. NULL on failure. */
SitePolicy *site_policy_draft(struct client *client, struct arena *arena, const SiteList *sites,
                              struct error *error);
/* Returns whether there was one. */
bool site_policy_drop_loan(SitePolicy *draft, const char *site);
void site_policy_revoke(SitePolicy *draft, struct arena *arena, const Claim *claim);
bool site_policy_publish(struct client *client, struct arena *arena, SitePolicy *draft,
                         struct error *error);

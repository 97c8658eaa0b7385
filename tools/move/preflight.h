/* What the operator's own machine checks and signs before a site moves. */
#pragma once

#include "tools/client/client.h"

/* Fails, naming the jobs, if outputs that nobody has fetched would be lost. */
bool preflight_check_outputs(struct client *client, struct error *error);
/*
 * Returns the first claim that the site's certificates have under this name, or NULL on failure.
 * Another name than its present one takes the site's key.
 */
Signed *preflight_site_claim(struct client *client, struct arena *arena, const char *name,
                             struct error *error);
/*
 * Completes the SiteHeader that the old broker gave, with the claim and with the site's policy
 * signed for the new broker. The result is empty on failure.
 */
blob preflight_sign_header(struct client *client, struct arena *arena, blob packed,
                           Signed *site_claim, blob broker_key, struct error *error);

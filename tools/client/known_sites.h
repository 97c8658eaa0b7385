/* The keys of other sites that a user has seen, which are kept in the file `known-sites`. */
#pragma once

#include "tools/client/client.h"

/*
 * Another site's key is trusted if the user's own site has signed a loan for that key. Otherwise it
 * is trusted the first time, as with ssh, and must then stay the same.
 */
bool site_is_known(const struct client *client, const Claim *site, struct error *error);
/* `offered` is the broker's copy of the own site's policy, which may be newer than the kept one. */
bool site_is_known_with_policy(const struct client *client, const Claim *site,
                               const SignedSitePolicy *offered, struct error *error);

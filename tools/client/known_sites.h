/* The keys of other sites that a user has seen, which are kept in the file `known-sites`. */
#pragma once

#include "tools/client/client.h"

/* As with ssh, another site's key is trusted the first time, and must then stay the same. */
bool site_is_known(const struct client *client, const Claim *site, struct error *error);

/*
 * Finds the sealing keys to which a user's jobs are sealed, without taking the broker's word for
 * them. The Recipients that these functions return have no `keys` yet.
 */
#pragma once

#include "tools/client/client.h"

struct recipients {
    Recipient **items;
    size_t count;
};

/* Asks the broker for the own site's key and the member's grant, and keeps them. */
bool client_refresh_keys(struct client *client, struct arena *arena, struct error *error);
/*
 * Returns the site that the client acts at, or NULL on failure. It connects if the client never
 * has. While the key is unchanged, it sends no request and checks no signature.
 */
Recipient *client_own_recipient(struct client *client, struct arena *arena, struct error *error);
/*
 * Finds the named sites, and with `with_lenders` also all that lend to the user now. Each is listed
 * once, and the user's own is left out. It fails if a named site has no key that can be trusted. A
 * lender without one is left out, with a warning.
 */
bool client_other_recipients(struct client *client, struct arena *arena, char *const *names,
                             size_t name_count, bool with_lenders, struct recipients *out,
                             struct error *error);

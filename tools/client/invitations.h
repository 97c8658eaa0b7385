/* An operator's requests that let new members join: with a token, or by a local account. */
#pragma once

#include "tools/client/client.h"

struct invitation {
    Role role;
    const char *name; /* "" for a worker; a site's for ROLE_SITE */
    uint32_t uses, lifetime_s;
    bool replaces;
};

/* The token, or NULL. */
char *client_invite(struct client *client, struct arena *arena, const struct invitation *invitation,
                    struct error *error);

/* Lets the accounts of the broker's machine join without a token, or no longer. */
bool client_set_local_login(struct client *client, struct arena *arena, bool is_open,
                            struct error *error);

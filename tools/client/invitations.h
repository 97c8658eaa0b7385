/* An operator's requests that let new members join: with a token, or by a local account. */
#pragma once

#include "tools/client/client.h"

struct invitation {
    Role role;
    const char *name; /* empty for a worker; the site's name for ROLE_SITE */
    uint32_t uses, lifetime_s;
    bool replaces;
};

/* Registers the invitation with the broker, and returns its token. Returns NULL on failure. */
char *client_invite(struct client *client, struct arena *arena, const struct invitation *invitation,
                    struct error *error);

/* Sets whether the accounts on the broker's machine may join without a token. */
bool client_set_local_login(struct client *client, struct arena *arena, bool is_open,
                            struct error *error);

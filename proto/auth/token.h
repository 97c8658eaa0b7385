/* A token is an invitation's secret, with the broker's address and the keys to pin. */
#pragma once

#include <sys/un.h>

#include "proto/auth/keys.h"

enum {
    TOKEN_LIFETIME_S = 7 * 24 * 3600
};

char *token_format(struct arena *arena, const Grid *grid, const struct keys *invitation,
                   blob site_key);
/* Forgives the white space and line breaks that mail and chat add. NULL on failure. */
Token *token_parse(struct arena *arena, const char *text, struct error *error);
/* The argument itself, or for "-" standard input, which `ps` does not show. NULL on failure. */
const char *token_argument(struct arena *arena, const char *argument, struct error *error);
bool grid_is_well_formed(const Grid *grid);
/* Warns if the address in a token is of no use on another machine. */
void token_warn_if_loopback(const char *address);

/* The Unix socket at which a broker hands tokens to the accounts of its machine. */
bool token_local_login_address(struct sockaddr_un *address, struct error *error);
/* Returns the connection, or -1. */
int token_local_login_dial(const struct sockaddr_un *address);
/* NULL if the broker refuses; or, leaving `error` as it was, if there is no door. */
const char *token_from_local_login(struct arena *arena, struct error *error);

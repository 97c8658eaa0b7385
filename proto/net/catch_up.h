/* The ways to a site's present grid for those whom its former broker cannot send there. */
#pragma once

#include "proto/auth/follow.h"
#include "proto/net/connection.h"

/* Follows the notice in this text, unless the member has already. */
bool catch_up_with_text(struct member *member, const char *folder, const char *text,
                        struct error *error);
/*
 * If the token is the member's own site's, but for a grid that the member does not know, this asks
 * that grid's broker for the notice, and follows it. `address` replaces the token's unless NULL.
 */
bool catch_up_with_token(struct member *member, const char *folder, const Token *token,
                         const char *address, struct error *error);

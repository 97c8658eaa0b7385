/* Joining a grid with a token, as a user or as a worker. */
#pragma once

#include "proto/auth/member.h"

struct join_request {
    const char *token;
    const char *address; /* the broker's, or NULL for the address in the token */
    const char *name;    /* used if the invitation does not fix a name */
    bool as_worker;
    bool name_taken;             /* set on failure, if another member has the name */
    bool needs_new_key;          /* set on failure, if the broker will not take this key again */
    const struct member *former; /* the member that the folder already holds, or NULL */
    bool is_forgotten;           /* the broker no longer knows `former` */
    bool with_new_key;           /* replace the folder's key */
    bool keys_have_changed;      /* set on failure, as in the broker's Refusal */
};

/*
 * Makes a key unless the folder has one, signs it with the invitation, and registers it with the
 * broker. It is safe to repeat. Call member_free afterwards, whether or not this succeeds.
 */
bool join_with_token(struct member *member, const char *folder, struct join_request *request,
                     struct error *error);
/*
 * Returns whether this is a new token for the member's own grid, and the broker no longer accepts
 * the member's key.
 */
bool join_is_needed_again(struct member *member, const char *token);
/*
 * Joins again under the member's present name. Unless the broker has forgotten the member, the
 * token must be one that replaces the member or its site's key. The member gets a new key if the
 * broker asks for one.
 */
bool join_again(struct member *member, const char *folder, const char *token, bool is_forgotten,
                struct error *error);

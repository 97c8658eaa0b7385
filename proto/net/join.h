/* Joining a grid with a token, as a user or as a worker. */
#pragma once

#include "proto/auth/member.h"

struct join_request {
    const char *token;
    const char *address; /* NULL for the token's */
    const char *name;    /* used where the invitation names nobody */
    bool as_worker;
    bool name_taken;               /* set on failure */
    bool needs_new_key;            /* likewise */
    const struct identity *former; /* whose place the joiner is to keep, or NULL */
    bool is_forgotten;             /* that member, by the broker */
    bool with_new_key;
};

/* Makes a key, has the invitation sign it, and tells the broker. Harmless to repeat. */
bool join_with_token(struct member *member, const char *folder, struct join_request *joining,
                     struct error *error);
/* Whether this is a further token for its grid, whose broker no longer takes its key. */
bool join_is_needed_again(struct member *member, const char *token);
/*
 * Under its name. Unless it is forgotten, the token must replace it or its site's key. It gets a
 * new key if the broker asks for one.
 */
bool join_again(struct member *member, const char *folder, const char *token, bool is_forgotten,
                struct error *error);

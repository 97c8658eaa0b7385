/* A user's or worker's place in a grid: the files `key` and `membership` in its folder. */
#pragma once

#include "base/os/files.h"
#include "proto/auth/certificate.h"

struct member {
    struct arena arena;
    struct keys keys;
    Membership *membership;
    struct identity identity;
};

/* GPOOL_HOME, or its default. */
struct path member_user_folder(void);
bool member_exists(const char *folder);
/* Free the member afterwards, whether or not this or member_join succeeds. */
bool member_load(struct member *member, const char *folder, struct error *error);
/* Remembers that the broker has moved. */
bool member_set_address(struct member *member, const char *folder, const char *address,
                        struct error *error);
void member_free(struct member *member);

struct joining {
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
bool member_join(struct member *member, const char *folder, struct joining *joining,
                 struct error *error);
/* Whether this is a further token for its grid, whose broker no longer takes its key. */
bool member_is_forgotten(struct member *member, const char *token);
/*
 * Under its name. Unless it is forgotten, the token must replace it or its site's key. It gets a
 * new key if the broker asks for one.
 */
bool member_rejoin(struct member *member, const char *folder, const char *token, bool is_forgotten,
                   struct error *error);

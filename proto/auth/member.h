/*
 * A user's or worker's identity in a grid, kept in the files `key` and `membership` of its folder.
 */
#pragma once

#include "base/os/files.h"
#include "proto/auth/certificate.h"
#include "proto/auth/keyring.h"

enum {
    MEMBERSHIP_FORMAT = 1
};

struct member {
    struct arena arena;
    struct keys keys;
    Membership *membership;
    struct identity identity;
    const Keyring *keyring;              /* NULL if it has none */
    const SignedSealingKey *sealing_key; /* the newest of its site that it has seen, or NULL */
};

/* Returns the user's folder: GPOOL_HOME, or else gpool under XDG_STATE_HOME or ~/.local/state. */
struct path member_user_folder(void);
bool member_exists(const char *folder);
/* Call member_free afterwards, whether or not this succeeds. */
bool member_load(struct member *member, const char *folder, struct error *error);
/* Writes the file `membership`. */
bool member_write_file(struct member *member, const char *folder, struct error *error);
/* Saves a new address for the broker. */
bool member_set_address(struct member *member, const char *folder, const char *address,
                        struct error *error);
void member_free(struct member *member);

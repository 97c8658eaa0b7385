/*
 * How an operator makes a new version of the site's sealing key, and grants the key to the site's
 * operators, workers and open invitations.
 *
 * The broker lists those holders, and the operator checks each certificate. A holder that leaves is
 * excluded together with the invitation through which it joined. The others that had joined through
 * either are admitted by name, so that nobody can be added to them later.
 */
#pragma once

#include "proto/net/key_sync.h"

enum {
    /* A change is made again if the holders have changed meanwhile, at most this often. */
    KEY_CHANGE_MOST_TRIES = 6
};

struct key_plan {
    bool may_create; /* make a key if the site has none */
    bool is_new;     /* make a new version even if nothing calls for one */
    blob revoked;    /* signing keys that are being revoked along with this change */
    /* The members with this role and name leave too, apart from the operator. It may be NULL. */
    const char *leaving_name;
    Role leaving_role;
    int64_t now_us; /* by the broker's clock */
    int tries;      /* how many times the broker has refused this change */
};

struct key_change {
    KeyChange *message;     /* NULL if there is nothing to change */
    const Keyring *keyring; /* with a new version, all of the site's secrets */
    bool had_key;           /* the site has a key already */
    bool lacks_key;         /* the operator does not have that key's secret */
    bool found_leaver;      /* the broker showed a certificate with `leaving_name` */
    /* These list members, as in "worker gpu1, operator kim", or are NULL. */
    const char *granted;  /* those who lacked the key, and get it */
    const char *admitted; /* those who joined through a leaving key, and stay */
    const char *refused;  /* those who cannot get the key, since they joined through such a key */
};

static inline bool key_change_is_new(const struct key_change *change)
{
    return change->message && change->message->sealing_key;
}

/* Reads the holders from the broker, and works out the change. It may update the member's keys. */
bool key_change_make(struct member *member, const char *folder, struct connection *connection,
                     struct arena *arena, const struct key_plan *plan, struct key_change *change,
                     struct error *error);
/* Makes the first key of a site that the member is founding. */
void key_change_found(const struct member *member, struct arena *arena, int64_t now_us,
                      struct key_change *change);
/* Returns a change with only this grant, or NULL if the grant is NULL. */
KeyChange *key_change_of_grant(struct arena *arena, KeyGrant *grant);
/* Call it once the broker has taken the change. It keeps the new version, if there is one. */
void key_change_keep(struct member *member, const char *folder, const struct key_change *change);
/* Tells the operator which other members the change concerns. */
void key_change_log_members(const struct key_change *change);

/*
 * Makes the grant for an invitation that replaces a user's key. `*grant` is NULL if the user's
 * earlier keys have sealed nothing.
 */
bool grant_earlier_keys(struct connection *connection, struct arena *arena, const Keyring *site,
                        blob sealing_key, const struct identity *invitation, KeyGrant **grant,
                        struct error *error);

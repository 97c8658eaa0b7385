/* Chooses the local account that runs a grid user's jobs. The broker has no say in this. */
#pragma once

#include "proto/auth/member.h"
#include "worker/auth/account_map.h"
#include "worker/auth/guests.h"

struct account_rules {
    const char *run_as;     /* the value of --run-as, or NULL */
    const char *owner_name; /* the grid user who runs this worker, or NULL */
    blob owner_key;         /* empty if only the owner's name is known */
    struct account_map map;
    struct guests guests;
    bool has_moved; /* The worker has followed its site to another grid; see former_names.h. */
};

struct grid_user {
    struct identity identity;
    bool is_remote; /* The user is of another site than the worker. */
};

/* Finds the worker's owner, and logs whose jobs will run. `owner` is --owner, or NULL. */
void accounts_find_owner(struct account_rules *rules, struct arena *arena,
                         const struct member *worker, const char *owner);

/*
 * Finds the user's account by the first of these that applies: their own line in --map; an account
 * of their name; the worker's account, if they are its owner; a line with * in --map; a uid from
 * --guests; and --run-as. The second and third apply only to users of the worker's site. `node` is
 * for messages.
 */
bool accounts_map(struct arena *arena, const struct account_rules *rules,
                  const struct grid_user *who, const char *node, struct account *account,
                  struct error *error);
/* Returns whether accounts_map would succeed. It gives out no uid and makes no folder. */
bool accounts_can_map(struct arena *arena, const struct account_rules *rules,
                      const struct grid_user *who);

/* Which local account runs a grid user's jobs. The broker has no say in it. */
#pragma once

#include "proto/auth/membership.h"
#include "worker/auth/account_map.h"
#include "worker/auth/guests.h"

struct account_rules {
    const char *run_as;     /* NULL if not given */
    const char *owner_name; /* the grid user who runs this worker, or NULL */
    blob owner_key;         /* empty where only the name is known */
    struct account_map map;
    struct guests guests;
};

struct grid_user {
    struct identity identity;
    bool is_remote; /* of another site than the worker */
};

/* Works out the worker's owner, and logs whose jobs will run. `owner` is --owner, or NULL. */
void accounts_find_owner(struct account_rules *rules, struct arena *arena,
                         const struct member *worker, const char *owner);

/* By the first of: a line of the map, their own name, being the owner, a line with *, a guest,
 * --run-as. */
bool accounts_map(struct arena *arena, const struct account_rules *rules,
                  const struct grid_user *who, const char *node, struct account *account,
                  struct error *error);
/* Whether accounts_map would find an account. It gives out no uid and makes no folder. */
bool accounts_can_map(struct arena *arena, const struct account_rules *rules,
                      const struct grid_user *who);

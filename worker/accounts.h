/* Which local account runs a grid user's jobs. The broker has no say in it. */
#pragma once

#include <sys/types.h>

#include "proto/member.h"

struct account {
    const char *name, *home;
    uid_t uid;
    gid_t gid, *groups;
    int group_count;
};

struct account_rules {
    const char *run_as;     /* NULL if not given */
    const char *owner_name; /* the grid user who runs this worker, or NULL */
    blob owner_key;         /* empty where only the name is known */
};

/* Refuses a --run-as that this process cannot honour. */
bool accounts_check_run_as(const char *run_as, struct error *error);
/* Works out the worker's owner, and logs whose jobs will run. `owner` is --owner, or NULL. */
struct account_rules accounts_rules(struct arena *arena, const struct member *worker,
                                    const char *run_as, const char *owner);
bool accounts_map(struct arena *arena, const struct account_rules *rules, const Claim *user,
                  const char *node, struct account *account, struct error *error);

/* The file that --map names, which gives some grid users a local account each. */
#pragma once

#include <time.h>

#include "base/arena.h"
#include "proto/identity.pb-c.h"
#include "worker/auth/local_account.h"

struct account_mapping {
    const char *user, *site; /* "*" for any user; "" for the worker's own site */
    const char *account;
    /* If the line was written in a former grid: OWN_SITE, or the fingerprint of the site that it
     * meant. */
    const char *pinned_site;
};

struct account_map {
    const char *path; /* NULL if --map was not given */
    struct timespec changed;
    const char *state; /* the worker's folder, whose file `map-sites` lists the pinned lines */
    struct arena arena;
    VEC(struct account_mapping) lines;
};

/* Reads the file. On failure the map stays as it was. */
bool account_map_read(struct account_map *map, struct error *error);
/* Reads the file again if it has changed, and logs any error. */
void account_map_refresh(struct account_map *map);
/* Returns the account on the line for exactly this user, who may be "*", or NULL. */
const char *account_map_find(const struct account_map *map, const char *user, const Claim *site,
                             bool is_own_site);
/* Pins each line that names a site, and is not pinned yet, to what `resolve` gives for it. */
bool account_map_pin(struct account_map *map, site_resolver *resolve, void *context,
                     struct error *error);
void account_map_free(struct account_map *map);

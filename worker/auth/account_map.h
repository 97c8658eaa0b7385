/* The file that --map names, which gives some grid users a local account each. */
#pragma once

#include <time.h>

#include "base/arena.h"
#include "base/error.h"

struct account_mapping {
    const char *user, *site; /* "*" for any user; "" for the worker's own site */
    const char *account;
};

struct account_map {
    const char *path; /* NULL if --map was not given */
    struct timespec changed;
    struct arena arena;
    VEC(struct account_mapping) lines;
};

/* Reads the file. On failure the map stays as it was. */
bool account_map_read(struct account_map *map, struct error *error);
/* Reads the file again if it has changed, and logs any error. */
void account_map_refresh(struct account_map *map);
/* Returns the account on the line for exactly this user, who may be "*", or NULL. */
const char *account_map_find(const struct account_map *map, const char *user, const char *site,
                             bool is_own_site);
void account_map_free(struct account_map *map);

/* The file of --map: which local account each of some grid users gets. It is read again when it
 * changes. */
#pragma once

#include <time.h>

#include "base/arena.h"
#include "base/error.h"

struct mapping {
    const char *user, *site; /* "*" for any user; "" for the worker's own site */
    const char *account;
};

struct account_map {
    const char *path; /* NULL if there is none */
    struct timespec changed;
    struct arena arena;
    VEC(struct mapping) lines;
};

/* On failure the map stays as it was. */
bool account_map_read(struct account_map *map, struct error *error);
void account_map_refresh(struct account_map *map);
/* NULL if no line has just this user, who may be "*". */
const char *account_map_find(const struct account_map *map, const char *user, const char *site,
                             bool is_own_site);
void account_map_free(struct account_map *map);

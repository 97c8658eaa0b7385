/*
 * Names of users, nodes and groups have the form NAME@SITE, and one site's go without the suffix.
 *
 * In a full name, which the broker stores and sends, that site is the grid's first. In a local name
 * it is the site of whoever reads or types the name. People deal only in local names. A client
 * converts the fields of each reply, in tools/client/local_names.c, and the broker converts a name
 * when it puts one into a sentence for its caller.
 */
#pragma once

#include "base/arena.h"
#include "base/text.h"

enum {
    FULL_NAME_MAX_BYTES = 2 * NAME_MAX_BYTES + 1
};

struct name_parts {
    /* a byte to spare, so that a part that is too long is still invalid after it is cut */
    char name[NAME_MAX_BYTES + 2], site[NAME_MAX_BYTES + 2];
};

struct name_text {
    char text[FULL_NAME_MAX_BYTES + 1];
};

/* If `first_site` is empty, since it is not known, local names are the same as full ones. */
struct naming {
    const char *site; /* the site whose names are plain */
    const char *first_site;
};

/* The site is empty where there is no suffix. */
struct name_parts name_split(const char *full_name);
bool text_is_full_name(const char *text);
/* Returns whether a name that someone of `own_site` has typed refers to this member. */
bool name_matches(const char *typed, const char *own_site, const char *name, const char *site);
/*
 * Returns whether a list of nodes has this one, either as NAME@SITE or by its plain name. The
 * caller decides for which sites a plain name stands.
 */
bool node_list_has_at(const char *list, const char *name, const char *site, bool takes_plain);

/* These convert between full names and the local names of `site`. */
struct name_text name_to_local(const char *full_name, const char *site, const char *first_site);
struct name_text name_to_grid(const char *local_name, const char *site, const char *first_site);

/* Whether any local name differs from the full one. If not, the next three return their text. */
bool naming_changes_names(struct naming naming);
/* Converts one full name, or a list of them. */
char *names_to_local(struct arena *arena, struct naming naming, const char *full_names);
/* Converts a JobRecord's `ended_by`. */
char *ended_by_to_local(struct arena *arena, struct naming naming, const char *ended_by);
/* Converts the names in a JobRecord's `reason`, given the record's `ended_by` and its node. */
char *reason_to_local(struct arena *arena, struct naming naming, const char *reason,
                      const char *ended_by, const char *node);
/* Drops the suffix from those names in a typed list that are of `own_site`. */
char *names_typed_to_local(struct arena *arena, const char *own_site, const char *typed);

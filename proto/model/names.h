/*
 * Full names of users, nodes and groups, which have the form NAME@SITE. Names at the grid's first
 * site have no suffix.
 */
#pragma once

#include "base/text.h"

enum {
    FULL_NAME_MAX_BYTES = 2 * NAME_MAX_BYTES + 1
};

struct name_parts {
    /* a byte to spare, so that a part that is too long is still invalid after it is cut */
    char name[NAME_MAX_BYTES + 2], site[NAME_MAX_BYTES + 2];
};

/* The site is empty where there is no suffix. */
struct name_parts name_split(const char *full_name);
bool text_is_full_name(const char *text);
/*
 * Returns whether a typed name refers to this member. A name without a site matches at every site.
 */
bool name_matches(const char *typed, const char *name, const char *site);

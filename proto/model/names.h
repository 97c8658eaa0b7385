/* Across sites a user, node or group is NAME@SITE. Those of the first site go without the suffix.
 */
#pragma once

#include "base/text.h"

enum {
    FULL_NAME_MAX_BYTES = 2 * NAME_MAX_BYTES + 1
};

struct name_parts {
    char name[NAME_MAX_BYTES + 2], site[NAME_MAX_BYTES + 2]; /* one that is too long stays so */
};

/* The site is empty where there is no suffix. */
struct name_parts name_split(const char *full_name);
bool text_is_full_name(const char *text);
/* Whether what someone typed means this member: a bare name means it at every site. */
bool name_matches(const char *typed, const char *name, const char *site);

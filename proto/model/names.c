#include "proto/model/names.h"

#include <stdio.h>
#include <string.h>

struct name_parts name_split(const char *full_name)
{
    size_t len = strcspn(full_name, "@");
    struct name_parts parts;

    snprintf(parts.name, sizeof(parts.name), "%.*s", (int)MIN(len, sizeof(parts.name)), full_name);
    snprintf(parts.site, sizeof(parts.site), "%s", full_name + len + (full_name[len] != '\0'));
    return parts;
}

bool text_is_full_name(const char *text)
{
    struct name_parts parts = name_split(text);

    return text_is_name(parts.name) && (!strchr(text, '@') || text_is_name(parts.site));
}

bool name_matches(const char *typed, const char *name, const char *site)
{
    struct name_parts parts = name_split(typed);

    return strcmp(parts.name, name) == 0 && (!*parts.site || strcmp(parts.site, site) == 0);
}

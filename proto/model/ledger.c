#include "proto/model/ledger.h"

#include <stdio.h>
#include <string.h>
#include <strings.h>

/* Rewrites a name in which the plain form means the site `from`, so that it means the site `to`. */
static struct ledger_name rebase(const char *name, const char *from, const char *to)
{
    struct name_parts parts = name_split(name);
    const char *site = *parts.site ? parts.site : from;
    struct ledger_name out;

    if (!*name || strcmp(from, to) == 0)
        snprintf(out.text, sizeof(out.text), "%s", name);
    else if (strcasecmp(site, to) == 0)
        snprintf(out.text, sizeof(out.text), "%s", parts.name);
    else
        snprintf(out.text, sizeof(out.text), "%.*s@%.*s", NAME_MAX_BYTES, parts.name,
                 NAME_MAX_BYTES, site);
    return out;
}

struct ledger_name name_to_local(const char *full_name, const char *site, const char *first_site)
{
    return rebase(full_name, first_site, site);
}

struct ledger_name name_to_grid(const char *local_name, const char *site, const char *first_site)
{
    return rebase(local_name, site, first_site);
}

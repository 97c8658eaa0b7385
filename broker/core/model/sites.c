#include "broker/core/model/sites.h"

#include <string.h>

#include "base/arena.h"

struct site *sites_find(const struct sites *sites, const char *name)
{
    VEC_EACH (site, sites->all)
        if (strcmp((*site)->name, name) == 0)
            return *site;
    return NULL;
}

struct site *sites_get(struct sites *sites, const char *name)
{
    struct site *site = sites_find(sites, name);

    if (site)
        return site;
    site = xcalloc(1, sizeof(*site));
    site->rules = sites->shared_rules ? sites->shared_rules : &rules_none;
    snprintf(site->name, sizeof(site->name), "%s", name);
    VEC_PUSH(sites->all, site);
    return site;
}

const struct loan *site_loan(const struct site *lender, const struct site *borrower)
{
    VEC_EACH (loan, lender->loans)
        if (loan->borrower == borrower)
            return loan;
    return NULL;
}

void sites_free(struct sites *sites)
{
    VEC_EACH (site, sites->all) {
        VEC_FREE((*site)->loans);
        arena_free(&(*site)->arena);
        free(*site);
    }
    VEC_FREE(sites->all);
}

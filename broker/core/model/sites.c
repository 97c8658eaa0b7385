#include "broker/core/model/sites.h"

#include <string.h>

#include "base/arena.h"

struct site *sites_get(struct sites *sites, const char *name)
{
    VEC_EACH (site, sites->all)
        if (strcmp((*site)->name, name) == 0)
            return *site;

    struct site *site = xcalloc(1, sizeof(*site));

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

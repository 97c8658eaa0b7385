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
    site->number = (uint32_t)sites->all.len;
    site->rules = &rules_none;
    site->first_site = sites->first_site;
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

struct rule_kinds sites_rule_kinds(const struct sites *sites, char *const *names, size_t count)
{
    struct rule_kinds kinds = {0};

    for (size_t i = 0; i < (count ? count : sites->all.len); i++) {
        const struct site *site = count ? sites_find(sites, names[i]) : sites->all.items[i];
        const struct rules *rules = site ? site->rules : &rules_none;

        kinds.has_partitions |= rules->partitions.len > 0;
        kinds.has_qos |= rules->qos.len > 0;
        kinds.has_groups |= rules->groups.len > 0;
    }
    return kinds;
}

const char *sites_at(const struct sites *sites, const struct site *site, struct arena *arena)
{
    return sites->all.len > 1 ? arena_printf(arena, " at site %s", site->name) : "";
}

struct naming site_naming(const struct site *site)
{
    return site ? (struct naming){site->name, site->first_site} : (struct naming){"", ""};
}

struct name_text site_spells(const struct site *site, const char *full_name)
{
    struct naming naming = site_naming(site);

    return name_to_local(full_name, naming.site, naming.first_site);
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

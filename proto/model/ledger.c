#include "proto/model/ledger.h"

#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "proto/model/cost.h"

enum {
    CLOCK_DRIFT_DIVISOR = 1000
};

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

int64_t receipt_cost(const Receipt *receipt)
{
    return receipt->free_of_charge || receipt->ran_us <= 0
               ? 0
               : money_for(cost_per_hour(receipt->terms), receipt->ran_us);
}

bool receipt_allows_charge(const Receipt *receipt, int64_t amount)
{
    int64_t cost = receipt_cost(receipt);

    return amount <= cost && amount >= cost - cost / CLOCK_DRIFT_DIVISOR;
}

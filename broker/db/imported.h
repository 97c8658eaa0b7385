/*
 * What a site has brought along from the grids that it was in before: its usage there, and what it
 * owed there. No other site can vouch for these, so only the site's own members may be shown them.
 */
#pragma once

#include "broker/db/db.h"

/* The key of a record that a table keeps for a site under a running number. */
struct key imported_key(const char *site, uint64_t number);
/* Pages are numbered from 1 without gaps. These return NULL after the last. */
FormerUsage *former_usage_page(struct store *store, struct arena *arena, const char *site,
                               uint64_t number);
LedgerPage *former_debts_page(struct store *store, struct arena *arena, const char *site,
                              uint64_t number);

/* The text of each site's rules in the store. service/site_rules.h puts them into force. */
#pragma once

#include "broker/db/db.h"

/* Returns NULL if the site has none. */
SiteRules *stored_rules_load(struct store *store, struct arena *arena, const char *site);
/*
 * The text must be valid, or the broker cannot start; see config/site_file.h. `overridden` is only
 * for the first site, and is empty where the broker has no --config file.
 */
void stored_rules_save(struct store *store, const char *site, const char *text, const char *origin,
                       const char *overridden);
void stored_rules_drop(struct store *store, const char *site);

/*
 * Marks the store as one in which each site has rules of its own. Returns false if it was marked
 * already. Until then, as in release 0.1.0, the --config file held for all sites.
 */
bool stored_rules_begin(struct store *store);

#include "broker/db/stored_rules.h"

/* No site can have this name. */
#define MARK_KEY key_of_text("")

SiteRules *stored_rules_load(struct store *store, struct arena *arena, const char *site)
{
    return store_load(store, TABLE_SITE_RULES, key_of_text(site), arena, &site_rules__descriptor);
}

void stored_rules_save(struct store *store, const char *site, const char *text, const char *origin,
                       const char *overridden)
{
    SiteRules record = SITE_RULES__INIT;

    record.text = blob_of_text(text);
    record.origin = (char *)origin;
    record.overridden = blob_of_text(overridden);
    store_save(store, TABLE_SITE_RULES, key_of_text(site), &record);
}

void stored_rules_drop(struct store *store, const char *site)
{
    store_delete(store, TABLE_SITE_RULES, key_of_text(site));
}

bool stored_rules_begin(struct store *store)
{
    if (store_has(store, TABLE_SITE_RULES, MARK_KEY))
        return false;
    store_put(store, TABLE_SITE_RULES, MARK_KEY, (blob){0});
    return true;
}

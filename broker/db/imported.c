#include "broker/db/imported.h"

struct key imported_key(const char *site, uint64_t number)
{
    struct key key = key_of_text(site);

    key_add_id(&key, number);
    return key;
}

FormerUsage *former_usage_page(struct store *store, struct arena *arena, const char *site,
                               uint64_t number)
{
    return store_load(store, TABLE_FORMER_USAGE, imported_key(site, number), arena,
                      &former_usage__descriptor);
}

LedgerPage *former_debts_page(struct store *store, struct arena *arena, const char *site,
                              uint64_t number)
{
    return store_load(store, TABLE_FORMER_DEBTS, imported_key(site, number), arena,
                      &ledger_page__descriptor);
}

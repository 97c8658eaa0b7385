/*
 * Format 1 had one ledger for the whole grid, and one balance for each name. In format 2 each site
 * has its own.
 *
 * The old chain becomes the first site's, byte for byte, so the hashes that its operators have kept
 * still hold. Each other site starts with copies of the entries of its own accounts and operators,
 * and takes those accounts' balances, which its operators had given. The first site's ledger closes
 * them.
 *
 * An old charge is thus in the ledger of its account's site, and not of the site that ran the job.
 * TABLE_POOLED_CHARGES lists these attempts, so that each site's audit expects the right ones.
 */
#include "broker/db/migrate.h"

#include <strings.h>

#include "base/log.h"
#include "broker/db/ledger.h"
#include "broker/db/members.h"

struct migration {
    struct store *store;
    struct arena arena;
    const char *first_site;
    VEC(const char *) other_sites;
    VEC(Balance *) balances;
};

/* Returns the site of a user or group, or NULL if that is the first site. */
static const char *other_site_of(const struct migration *migration, const char *full_name)
{
    struct name_parts parts = name_split(full_name);

    VEC_EACH (site, migration->other_sites)
        if (strcasecmp(*site, parts.site) == 0)
            return *site;
    return NULL;
}

static void move_entry(struct migration *migration, struct scan *at)
{
    struct store *store = migration->store;
    struct arena arena = {0};
    blob packed = blob_copy(&arena, at->value);
    LedgerEntry *entry = scan_load(at, &arena, &ledger_entry__descriptor);
    const char *site = other_site_of(migration, *entry->account ? entry->account : entry->actor);

    store_delete(store, TABLE_LEDGER, at->key);
    store_put(store, TABLE_LEDGER, ledger_key(migration->first_site, key_last_id(&at->key)),
              packed);
    if (entry->kind == ENTRY_KIND__ENTRY_CHARGE && migration->other_sites.len)
        store_put(store, TABLE_POOLED_CHARGES, key_of_ids(entry->job_id, entry->serial), (blob){0});
    if (site) {
        struct name_text account = name_to_local(entry->account, site, migration->first_site),
                         actor = name_to_local(entry->actor, site, migration->first_site);

        entry->account = account.text;
        entry->actor = actor.text;
        ledger_save(store, site, entry);
    }
    arena_free(&arena);
}

static void move_balance(struct migration *migration, const Balance *balance, int64_t now_us)
{
    const char *site = other_site_of(migration, balance->account), *first = migration->first_site;

    ledger_save_balance(migration->store, first, balance->account, balance->amount);
    if (!site)
        return;
    ledger_close_account(migration->store, first, balance->account, now_us,
                         arena_printf(&migration->arena, "site %s keeps it from now on", site));
    ledger_save_balance(migration->store, site, name_to_local(balance->account, site, first).text,
                        balance->amount);
}

static void split_ledger(struct migration *migration, int64_t now_us)
{
    struct store *store = migration->store;
    struct scan at;

    for (at = scan_from(store, TABLE_SITES, (struct key){0}); scan_next(&at);)
        if (((SiteRecord *)scan_load(&at, &migration->arena, &site_record__descriptor))->is_invited)
            VEC_PUSH(migration->other_sites,
                     arena_strdup(&migration->arena, (const char *)at.key.bytes));
    for (at = scan_from(store, TABLE_BALANCES, (struct key){0}); scan_next(&at);) {
        VEC_PUSH(migration->balances, scan_load(&at, &migration->arena, &balance__descriptor));
        store_delete(store, TABLE_BALANCES, at.key);
    }
    /* An old key is a number, whose first byte is 0. A new key starts with a site's name. */
    for (at = scan_prefix(store, TABLE_LEDGER, key_of_text("")); scan_next(&at);)
        move_entry(migration, &at);
    VEC_EACH (balance, migration->balances)
        move_balance(migration, *balance, now_us);
}

void migrate_store(struct store *store, int64_t now_us)
{
    struct migration migration = {store};

    if (store_format(store) == broker_schema.format)
        return;
    log_line("converting the store from format %u to format %u", store_format(store),
             broker_schema.format);
    migration.first_site = first_site_name(store, &migration.arena);
    if (migration.first_site)
        split_ledger(&migration, now_us);
    store_set_format(store, broker_schema.format);
    VEC_FREE(migration.other_sites);
    VEC_FREE(migration.balances);
    arena_free(&migration.arena);
}

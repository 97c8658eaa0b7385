#include "broker/db/ledger.h"

#include <inttypes.h>
#include <string.h>

#include "proto/model/money.h"

enum {
    ENTRY_MOST_BYTES = 16384
};

struct key ledger_key(const char *site, uint64_t number)
{
    struct key key = key_of_text(site);

    key_add_id(&key, number);
    return key;
}

struct key ledger_balance_key(const char *site, const char *account)
{
    struct key key = key_of_text(site);

    key_add_text(&key, account);
    return key;
}

struct key ledger_borrowed_key(const char *borrower, const char *lender)
{
    struct key key = key_of_text(borrower);

    key_add_text(&key, lender);
    return key;
}

struct ledger_head ledger_head(struct store *store, const char *site)
{
    struct scan last = scan_from(store, TABLE_LEDGER, ledger_key(site, UINT64_MAX));
    struct ledger_head head = {0};
    struct arena arena = {0};

    if (!scan_floor(&last) || strcmp((const char *)last.key.bytes, site) != 0)
        return head;
    head.number = key_last_id(&last.key);
    head.grid_number =
        ((LedgerEntry *)scan_load(&last, &arena, &ledger_entry__descriptor))->grid_number;
    head.hash = hash_of(PURPOSE_LEDGER, last.value);
    arena_free(&arena);
    return head;
}

static int64_t balance_of(struct store *store, const char *site, const char *account)
{
    struct arena arena = {0};
    const Balance *stored = store_load(store, TABLE_BALANCES, ledger_balance_key(site, account),
                                       &arena, &balance__descriptor);
    int64_t amount = stored ? stored->amount : 0;

    arena_free(&arena);
    return amount;
}

/* A balance stays within half the range, so that no sum with it overflows. */
static int64_t balance_after(struct store *store, const char *site, const LedgerEntry *entry)
{
    int64_t sum;

    if (__builtin_add_overflow(balance_of(store, site, entry->account), entry->amount, &sum))
        sum = entry->amount;
    return MIN(MAX(sum, -INT64_MAX / 2), INT64_MAX / 2);
}

void ledger_save_balance(struct store *store, const char *site, const char *account, int64_t amount)
{
    Balance balance = BALANCE__INIT;

    balance.account = (char *)account;
    balance.amount = amount;
    store_save(store, TABLE_BALANCES, ledger_balance_key(site, account), &balance);
}

/* If `grid_number` is NULL, the entry is in the same grid as the one before. */
static void save_entry(struct store *store, const char *site, LedgerEntry *entry,
                       const uint64_t *grid_number)
{
    struct ledger_head head = ledger_head(store, site);

    entry->number = head.number + 1;
    entry->grid_number = grid_number ? *grid_number : head.grid_number;
    entry->previous_hash = blob_of(head.hash.bytes, HASH_BYTES);
    if (*entry->account) {
        entry->balance = balance_after(store, site, entry);
        ledger_save_balance(store, site, entry->account, entry->balance);
    }
    store_save(store, TABLE_LEDGER, ledger_key(site, entry->number), entry);
    entry->previous_hash = (blob){0};
    if (*entry->borrower) {
        struct key key = ledger_borrowed_key(entry->borrower, site);

        key_add_id(&key, entry->number);
        store_put(store, TABLE_BORROWED, key, (blob){0});
    }
}

void ledger_save(struct store *store, const char *site, LedgerEntry *entry)
{
    save_entry(store, site, entry, NULL);
}

static void carry(struct store *store, const char *site, const char *account, int64_t amount,
                  int64_t now_us, const char *text)
{
    LedgerEntry entry = LEDGER_ENTRY__INIT;

    entry.kind = ENTRY_KIND__ENTRY_CARRY;
    entry.time_us = now_us;
    entry.account = (char *)account;
    entry.amount = amount;
    entry.text = (char *)text;
    if (amount)
        ledger_save(store, site, &entry);
}

void ledger_close_account(struct store *store, const char *site, const char *account,
                          int64_t now_us, const char *text)
{
    carry(store, site, account, -balance_of(store, site, account), now_us, text);
    store_delete(store, TABLE_BALANCES, ledger_balance_key(site, account));
}

/* Returns why the entry cannot be the next one of the ledger, or NULL. */
static const char *import_fault(struct store *store, const char *site,
                                const struct ledger_head *head, const LedgerEntry *entry)
{
    if (!entry || entry->amount == INT64_MIN ||
        (*entry->account ? !text_is_full_name(entry->account) : entry->amount != 0) ||
        entry->grid_number > entry->number)
        return "is malformed";
    if (entry->number != head->number + 1 ||
        !blob_equal(entry->previous_hash, blob_of(head->hash.bytes, HASH_BYTES)))
        return "breaks the chain of hashes";
    if (*entry->account && entry->balance != balance_after(store, site, entry))
        return "has a balance that is not the sum of its account's entries";
    return NULL;
}

bool ledger_import(struct store *store, const char *site, blob packed, struct error *error)
{
    struct ledger_head head = ledger_head(store, site);
    struct arena arena = {0};
    const LedgerEntry *entry = packed.len <= ENTRY_MOST_BYTES
                                   ? codec_unpack(&arena, &ledger_entry__descriptor, packed)
                                   : NULL;
    const char *fault = import_fault(store, site, &head, entry);

    if (!fault)
        store_put(store, TABLE_LEDGER, ledger_key(site, entry->number), packed);
    if (!fault && entry->kind == ENTRY_KIND__ENTRY_CARRY && *entry->account && !entry->balance)
        store_delete(store, TABLE_BALANCES, ledger_balance_key(site, entry->account));
    else if (!fault && *entry->account)
        ledger_save_balance(store, site, entry->account, entry->balance);
    arena_free(&arena);
    return !fault || FAIL(error, "entry %" PRIu64 " of the ledger %s; see 'gpool admin audit'",
                          head.number + 1, fault);
}

static LedgerEntry *entry_numbered(struct store *store, struct arena *arena, const char *site,
                                   uint64_t number)
{
    return store_load(store, TABLE_LEDGER, ledger_key(site, number), arena,
                      &ledger_entry__descriptor);
}

/*
 * The first entries that a site's next broker made are those that closed this grid's accounts. An
 * import limits how many accounts it opens, and so also how many entries can close one.
 */
static void reopen_accounts(struct store *store, const char *site, uint64_t first, uint64_t last,
                            int64_t now_us)
{
    struct arena arena = {0};

    for (uint64_t number = first; number <= last; number++) {
        const LedgerEntry *closing = entry_numbered(store, &arena, site, number);

        if (!closing || closing->kind != ENTRY_KIND__ENTRY_CARRY || closing->balance ||
            !strchr(closing->account, '@'))
            break;
        carry(store, site, closing->account, -closing->amount, now_us,
              "this site has returned to the account's grid");
    }
    arena_free(&arena);
}

void ledger_end_import(struct store *store, const char *site, uint64_t kept, int64_t now_us,
                       const char *text)
{
    struct ledger_head imported = ledger_head(store, site);
    LedgerEntry entry = LEDGER_ENTRY__INIT;

    for (struct scan at = scan_prefix(store, TABLE_BALANCES, key_of_text(site)); scan_next(&at);) {
        const char *account = (const char *)at.key.bytes + strlen(site) + 1;

        if (strchr(account, '@'))
            ledger_close_account(store, site, account, now_us,
                                 "this site has left the account's grid");
    }
    entry.kind = ENTRY_KIND__ENTRY_ACTION;
    entry.time_us = now_us;
    entry.text = (char *)text;

    struct arena arena = {0};
    const LedgerEntry *last_here = entry_numbered(store, &arena, site, kept);
    uint64_t grid_number = last_here ? last_here->grid_number : ledger_head(store, site).number + 1;

    arena_free(&arena);
    save_entry(store, site, &entry, &grid_number);
    if (kept)
        reopen_accounts(store, site, kept + 1, imported.number, now_us);
}

bool ledger_discard(struct store *store, const char *site, uint64_t kept, size_t most)
{
    uint64_t number = ledger_head(store, site).number;

    for (; number > kept && most; number--, most--) {
        struct arena arena = {0};
        const LedgerEntry *entry = entry_numbered(store, &arena, site, number);
        int64_t before = 0;

        if (entry && *entry->account) {
            if (__builtin_sub_overflow(entry->balance, entry->amount, &before) || !before)
                store_delete(store, TABLE_BALANCES, ledger_balance_key(site, entry->account));
            else
                ledger_save_balance(store, site, entry->account, before);
        }
        store_delete(store, TABLE_LEDGER, ledger_key(site, number));
        arena_free(&arena);
    }
    return number <= kept;
}

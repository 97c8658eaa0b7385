/*
 * The sites' ledgers and balances in the store. Each site has a chain of its own, in which every
 * entry holds the hash of the one before. All names here are local; see proto/model/ledger.h.
 */
#pragma once

#include "broker/db/db.h"
#include "proto/auth/keys.h"
#include "proto/model/ledger.h"

/* The last entry of a ledger. It is all zeros for an empty ledger. */
struct ledger_head {
    uint64_t number;
    uint64_t grid_number;
    struct hash hash;
};

struct key ledger_key(const char *site, uint64_t number);
struct key ledger_balance_key(const char *site, const char *account);
/*
 * The prefix in TABLE_BORROWED of the lender's entries about a borrower. That index has only the
 * entries that this broker made, so no imported entry can become another site's debt.
 */
struct key ledger_borrowed_key(const char *borrower, const char *lender);
struct ledger_head ledger_head(struct store *store, const char *site);

/*
 * Adds an entry to the site's chain, and its amount to its account if it has one. This sets the
 * entry's `number`, `grid_number` and `balance`.
 */
void ledger_save(struct store *store, const char *site, LedgerEntry *entry);
void ledger_save_balance(struct store *store, const char *site, const char *account,
                         int64_t amount);
/* Removes an account. If it holds anything, an entry with this text records that. */
void ledger_close_account(struct store *store, const char *site, const char *account,
                          int64_t now_us, const char *text);

/* Adds the next entry of a ledger that another broker kept. Fails unless it continues the chain. */
bool ledger_import(struct store *store, const char *site, blob packed, struct error *error);
/*
 * Ends an import with an entry that has this text. The accounts of the former grid's other sites
 * are closed, since their names mean nothing here. `kept` is the number of entries that the ledger
 * had before the import. A site that has some is returning, and reopens what it closed when it
 * left.
 */
void ledger_end_import(struct store *store, const char *site, uint64_t kept, int64_t now_us,
                       const char *text);
/* Takes back up to `most` entries of an import. Returns whether only the first `kept` are left. */
bool ledger_discard(struct store *store, const char *site, uint64_t kept, size_t most);

/* What the files behind store.h share. */
#pragma once

#include <lmdb.h>

#include "store/journal.h"
#include "store/store.h"

struct store {
    const struct store_schema *schema;
    char *path;
    MDB_env *env;
    size_t map_bytes;
    int64_t rest_us, checkpoint_us;
    MDB_txn *txn;
    struct journal journal; /* in use while it has a generation */
    MDB_dbi format_table, tables[STORE_MOST_TABLES];
    MDB_cursor *cursors[STORE_MOST_TABLES];
    uint64_t allocated_bytes, uncommitted_bytes;
    unsigned snapshots;
};

/* Ends the process unless LMDB's status is 0. */
void store_require(const struct store *store, int status, const char *doing);
MDB_txn *store_transaction(struct store *store);
/* Writes to the transaction, past the journal. Its context is the store. */
journal_visitor store_change;
/* Brings the transaction up to what a dead process had committed. False if some of that is lost. */
bool store_redo_journal(struct store *store);
/* Moves the scan to a stored record, and checks that. */
void scan_place(struct scan *scan, MDB_val key, MDB_val stored);

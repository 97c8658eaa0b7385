/* What the files behind store.h share. */
#pragma once

#include <lmdb.h>

#include "store/journal.h"
#include "store/store.h"

struct store {
    const struct store_schema *schema;
    uint32_t format;
    char *path;
    MDB_env *env;
    size_t map_bytes;
    int64_t trim_us, checkpoint_us; /* when store_maintain next frees memory, and checkpoints */
    MDB_txn *txn;
    struct journal journal; /* in use while its generation is not 0 */
    MDB_dbi format_table, tables[STORE_MOST_TABLES];
    MDB_cursor *cursors[STORE_MOST_TABLES];
    uint64_t allocated_bytes, uncommitted_bytes;
    unsigned snapshots; /* how many are open */
};

/* Ends the process unless LMDB's status is 0. `doing` is a verb for the message, such as "read". */
void store_require(const struct store *store, int status, const char *doing);
/* Returns the write transaction, and begins one if none is open. */
MDB_txn *store_transaction(struct store *store);
/*
 * Applies a change to the transaction without noting it in the journal. The context is the store.
 */
journal_visitor store_change;
/* Replays what a process that died had committed to the journal. Returns false if some is lost. */
bool store_redo_journal(struct store *store);
/* Moves the scan to a stored record, and verifies that record's checksum. */
void scan_place(struct scan *scan, MDB_val key, MDB_val stored);

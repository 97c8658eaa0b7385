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
    int64_t rest_us;
    MDB_txn *txn;
    struct journal journal;
    MDB_dbi format_table, tables[STORE_MOST_TABLES];
    MDB_cursor *cursors[STORE_MOST_TABLES];
    uint64_t allocated_bytes, uncommitted_bytes;
    unsigned snapshots;
};

/* Ends the process unless LMDB's status is 0. */
void store_require(const struct store *store, int status, const char *doing);
/* Moves the scan to a stored record, and checks that. */
void scan_place(struct scan *scan, MDB_val key, MDB_val stored);

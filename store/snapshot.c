/* A read-only pass over every table of a store, from which a backup is written. */
#include "store/internal.h"

struct snapshot {
    MDB_txn *txn;
    MDB_cursor *cursor;
    struct scan at;
};

struct snapshot *snapshot_take(struct store *store)
{
    struct snapshot *snapshot = xcalloc(1, sizeof(*snapshot));

    snapshot->at = (struct scan){.store = store, .tolerant = true};
    store_require(store, mdb_txn_begin(store->env, NULL, MDB_RDONLY, &snapshot->txn), "read");
    store->snapshots++;
    return snapshot;
}

const struct scan *snapshot_next(struct snapshot *snapshot)
{
    struct scan *at = &snapshot->at;
    const struct store *store = at->store;

    for (; at->table < store->schema->table_count; at->table++) {
        MDB_val key, stored;

        if (!snapshot->cursor)
            store_require(
                store, mdb_cursor_open(snapshot->txn, store->tables[at->table], &snapshot->cursor),
                "read");

        int status = mdb_cursor_get(snapshot->cursor, &key, &stored, MDB_NEXT);

        if (status != MDB_NOTFOUND) {
            store_require(store, status, "read");
            scan_place(at, key, stored);
            return at;
        }
        mdb_cursor_close(snapshot->cursor);
        snapshot->cursor = NULL;
    }
    return NULL;
}

void snapshot_drop(struct snapshot *snapshot)
{
    if (snapshot->cursor)
        mdb_cursor_close(snapshot->cursor);
    mdb_txn_abort(snapshot->txn);
    snapshot->at.store->snapshots--;
    free(snapshot);
}

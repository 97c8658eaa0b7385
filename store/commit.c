/*
 * Makes a store's transaction durable: through the journal while that is in use, and otherwise
 * through LMDB.
 *
 * The table "format" records the journal's generation, or 0 if no journal is in use. The
 * transaction stays open, and so holds LMDB's write lock, for as long as the journal holds
 * anything. Another process that gets the lock therefore finds either an empty journal or that of a
 * process that died.
 */
#include <malloc.h>
#include <sodium.h>
#include <string.h>

#include "base/clock.h"
#include "base/log.h"
#include "store/internal.h"

#define IDLE_US (3 * SECOND_US)
/*
 * The longest time between checkpoints, and so the longest that another process waits for the lock.
 */
#define CHECKPOINT_US (500 * MILLISECOND_US)
#define GENERATION_KEY ((MDB_val){strlen("generation"), "generation"})

static void set_generation(struct store *store, uint64_t generation)
{
    uint8_t bytes[sizeof(generation)];

    journal_restart(&store->journal, generation);
    put_big_endian(bytes, generation, sizeof(bytes));
    store_require(store,
                  mdb_put(store_transaction(store), store->format_table, &GENERATION_KEY,
                          &(MDB_val){sizeof(bytes), bytes}, 0),
                  "write to");
}

/* Generations are random so that stale blocks never match, not even after a restore from backup. */
static uint64_t fresh_generation(void)
{
    uint64_t generation;

    randombytes_buf(&generation, sizeof(generation));
    return generation | 1;
}

void store_checkpoint(struct store *store)
{
    struct journal *journal = &store->journal;

    if (journal->used_blocks)
        set_generation(store, fresh_generation());
    journal_restart(journal, journal->generation);
    if (store->txn)
        store_require(store, mdb_txn_commit(store->txn), "save to");
    store->txn = NULL;
    store->uncommitted_bytes = 0;
    store->checkpoint_us = NEVER_US;
    memset(store->cursors, 0, sizeof(store->cursors));
}

void store_commit(struct store *store)
{
    struct journal *journal = &store->journal;

    if (!store->txn)
        return;
    if (!journal->generation || !journal_commit(journal) || !journal->used_blocks)
        store_checkpoint(store);
    else if (store->checkpoint_us == NEVER_US)
        store->checkpoint_us = clock_steady_us() + CHECKPOINT_US;
    store->trim_us = clock_steady_us() + IDLE_US;
}

int64_t store_maintain(struct store *store)
{
    int64_t now_us = clock_steady_us();

    /*
     * A read since the commit has taken LMDB's lock again, and the caller must not sleep with it.
     */
    if (now_us >= store->checkpoint_us || (store->txn && !store->journal.used_blocks))
        store_checkpoint(store);
    if (now_us >= store->trim_us && !store->snapshots && !store->txn) {
        /* Setting the map's size maps the file again, which drops its resident pages. */
        store_require(store, mdb_env_set_mapsize(store->env, store->map_bytes), "map");
        malloc_trim(0);
        store->trim_us = NEVER_US;
    }
    return store->snapshots || store->txn ? store->checkpoint_us : store->trim_us;
}

void store_start_journal(struct store *store)
{
    struct error error;
    bool is_ready = journal_prepare(&store->journal, &error);

    if (!is_ready)
        log_line("%s; until the next start, saving is slower", error.text);
    set_generation(store, is_ready ? fresh_generation() : 0);
    store_checkpoint(store);
}

void store_stop_journal(struct store *store)
{
    if (!store->journal.generation)
        return;
    set_generation(store, 0);
    store_checkpoint(store);
}

bool store_redo_journal(struct store *store)
{
    MDB_val stored = {0};

    mdb_get(store->txn, store->format_table, &GENERATION_KEY, &stored);

    uint64_t generation = get_big_endian(stored.mv_data, stored.mv_size);
    bool is_whole = !generation || journal_redo(&store->journal, generation, store_change, store);

    if (store->journal.used_blocks || !is_whole)
        set_generation(store, 0);
    return is_whole;
}

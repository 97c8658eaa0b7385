/* Reading and writing checksummed records within the store's LMDB transaction. */
#include <sodium.h>
#include <string.h>

#include "base/log.h"
#include "store/internal.h"

enum {
    CHECKSUM_BYTES = crypto_shorthash_BYTES
};

void store_require(const struct store *store, int status, const char *doing)
{
    if (status != 0)
        die("cannot %s %s: %s%s%s", doing, store->path, mdb_strerror(status),
            status < 0 ? "; " : "", status < 0 ? store->schema->remedy : "");
}

MDB_txn *store_transaction(struct store *store)
{
    if (!store->txn)
        store_require(store, mdb_txn_begin(store->env, NULL, 0, &store->txn), "open");
    return store->txn;
}

/* Each table's cursor is kept open, which makes a step to a neighbouring key cheap. */
static MDB_cursor *cursor(struct store *store, int table)
{
    if (!store->cursors[table])
        store_require(
            store,
            mdb_cursor_open(store_transaction(store), store->tables[table], &store->cursors[table]),
            "read");
    return store->cursors[table];
}

/* The checksum covers the record's key too, so a value that lies under the wrong key fails. */
static void checksum(uint8_t *out, MDB_val key, blob value)
{
    static const uint8_t fixed[crypto_shorthash_KEYBYTES];
    uint8_t seed[crypto_shorthash_KEYBYTES] = {0};

    crypto_shorthash(seed, key.mv_data, key.mv_size, fixed);
    crypto_shorthash(out, value.len ? value.data : fixed, value.len, seed);
}

struct error scan_damage(const struct scan *scan)
{
    char hex[2 * STORE_KEY_MOST_BYTES + 1];
    struct error error;

    sodium_bin2hex(hex, sizeof(hex), scan->key.bytes, scan->key.len);
    error_set(&error, "record %s of table '%s' in %s is damaged", hex,
              scan->store->schema->tables[scan->table], scan->store->path);
    return error;
}

static void note_damage(struct scan *scan)
{
    scan->damaged = true;
    if (!scan->tolerant)
        die("%s; %s", scan_damage(scan).text, scan->store->schema->remedy);
}

/* Strips the checksum from a stored value, and returns whether the checksum matches. */
static bool take_value(MDB_val key, MDB_val stored, blob *value)
{
    uint8_t expected[CHECKSUM_BYTES];
    size_t skipped = MIN(stored.mv_size, CHECKSUM_BYTES);

    *value = blob_of((uint8_t *)stored.mv_data + skipped, stored.mv_size - skipped);
    checksum(expected, key, *value);
    return skipped == CHECKSUM_BYTES && memcmp(expected, stored.mv_data, CHECKSUM_BYTES) == 0;
}

void scan_place(struct scan *scan, MDB_val key, MDB_val stored)
{
    bool is_sound = take_value(key, stored, &scan->value);

    scan->key.len = MIN(key.mv_size, STORE_KEY_MOST_BYTES);
    memmove(scan->key.bytes, key.mv_data, scan->key.len);
    scan->started = true;
    scan->damaged = false;
    if (!is_sound)
        note_damage(scan);
}

static MDB_val raw_key(const struct key *key)
{
    return (MDB_val){key->len, (void *)key->bytes};
}

void store_change(void *context, int table, blob key, const blob *value)
{
    struct store *store = context;
    MDB_val where = {key.len, key.data};

    if (table >= store->schema->table_count)
        die("the journal beside %s is damaged; %s", store->path, store->schema->remedy);
    if (!value) {
        int status = mdb_del(store_transaction(store), store->tables[table], &where, NULL);

        store_require(store, status == MDB_NOTFOUND ? 0 : status, "write to");
        return;
    }

    MDB_val room = {CHECKSUM_BYTES + value->len, NULL};

    store->uncommitted_bytes += key.len + room.mv_size;

    store_require(store, mdb_cursor_put(cursor(store, table), &where, &room, MDB_RESERVE),
                  "write to");
    checksum(room.mv_data, (MDB_val){key.len, key.data}, *value);
    if (value->len)
        memcpy((uint8_t *)room.mv_data + CHECKSUM_BYTES, value->data, value->len);
}

static void note_and_change(struct store *store, int table, const struct key *key,
                            const blob *value)
{
    if (store->journal.generation)
        journal_note(&store->journal, table, blob_of(key->bytes, key->len), value);
    store_change(store, table, blob_of(key->bytes, key->len), value);
}

void store_put(struct store *store, int table, struct key key, blob value)
{
    note_and_change(store, table, &key, &value);
}

void store_delete(struct store *store, int table, struct key key)
{
    note_and_change(store, table, &key, NULL);
}

static bool cursor_move(struct store *store, int table, MDB_val *key, MDB_val *value,
                        MDB_cursor_op move)
{
    int status = mdb_cursor_get(cursor(store, table), key, value, move);

    store_require(store, status == MDB_NOTFOUND ? 0 : status, "read");
    return status == 0;
}

bool store_get(struct store *store, int table, struct key key, blob *value)
{
    MDB_val where = raw_key(&key), stored;

    if (!cursor_move(store, table, &where, &stored, MDB_SET))
        return false;
    if (!take_value(where, stored, value))
        note_damage(&(struct scan){store, table, key});
    return true;
}

static bool scan_is_at(const struct scan *scan, MDB_val key)
{
    return blob_equal(blob_of(key.mv_data, key.mv_size), blob_of(scan->key.bytes, scan->key.len));
}

static bool scan_take(struct scan *scan, MDB_val key, MDB_val stored)
{
    if (key.mv_size < scan->prefix_len ||
        memcmp(key.mv_data, scan->key.bytes, scan->prefix_len) != 0)
        return false;
    scan_place(scan, key, stored);
    return true;
}

bool scan_next(struct scan *scan)
{
    MDB_val key = raw_key(&scan->key), stored;
    bool found = cursor_move(scan->store, scan->table, &key, &stored,
                             key.mv_size ? MDB_SET_RANGE : MDB_FIRST);

    if (found && scan->started && scan_is_at(scan, key))
        found = cursor_move(scan->store, scan->table, &key, &stored, MDB_NEXT);
    return found && scan_take(scan, key, stored);
}

bool scan_floor(struct scan *scan)
{
    MDB_val key = raw_key(&scan->key), stored;
    bool found = cursor_move(scan->store, scan->table, &key, &stored, MDB_SET_RANGE);

    if (!found || !scan_is_at(scan, key))
        found = cursor_move(scan->store, scan->table, &key, &stored, found ? MDB_PREV : MDB_LAST);
    return found && scan_take(scan, key, stored);
}

void *scan_load(struct scan *scan, struct arena *arena, const ProtobufCMessageDescriptor *type)
{
    void *message = scan->damaged ? NULL : codec_unpack(arena, type, scan->value);

    if (!message)
        note_damage(scan);
    return message;
}
